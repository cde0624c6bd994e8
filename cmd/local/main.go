// Command local is `breakwater local` as a program of its own.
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
	args := append([]string{"local"}, os.Args[1:]...)
	os.Exit(cli.Program{UsualRedis: usualRedis}.Run(context.Background(), args, os.Stdin, os.Stdout, os.Stderr))
}
