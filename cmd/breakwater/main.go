// Command breakwater runs and operates the gateway.
package main

import (
	"context"
	"fmt"
	"os"

	"example.com/breakwater/internal/cli"
)

func main() {
	if err := cli.Root().ExecuteContext(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "breakwater:", err)
		os.Exit(1)
	}
}
