// Command healthjob is the scheduled pass as an AWS Lambda function, to be started each minute.
package main

import "example.com/breakwater/internal/platform/lambda"

func main() { lambda.StartHealthJob() }
