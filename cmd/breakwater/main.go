// Command breakwater runs and operates the gateway.
package main

import (
	"context"
	"os"

	"example.com/breakwater/internal/operator/cli"
	"example.com/breakwater/internal/operator/local"
)

// usualRedis is a variable so that tests can link in the address of their own.
var usualRedis = local.UsualRedis

func main() {
	os.Exit(cli.Program{UsualRedis: usualRedis}.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
