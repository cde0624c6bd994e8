// Command breakwater runs and operates the gateway.
package main

import (
	"context"
	"os"

	"example.com/breakwater/internal/operator/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
