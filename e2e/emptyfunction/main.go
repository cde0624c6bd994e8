// Command emptyfunction is the least that a Lambda function can be. The benchmarks compare cold starts with it.
package main

import "github.com/aws/aws-lambda-go/lambda"

func main() { lambda.Start(func() error { return nil }) }
