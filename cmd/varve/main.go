// Command varve is the server and its command-line tools.
package main

import (
	"os"

	"github.com/varve-io/varve/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
