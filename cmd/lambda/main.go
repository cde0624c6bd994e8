// Command lambda is the gateway as an AWS Lambda function.
package main

import "example.com/breakwater/internal/platform/lambda"

func main() { lambda.StartGateway() }
