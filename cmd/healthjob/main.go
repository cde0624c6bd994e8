// Command healthjob runs the scheduler as an AWS Lambda function. Start it once a minute.
package main

import "example.com/breakwater/internal/platform/lambda"

func main() { lambda.StartHealthJob() }
