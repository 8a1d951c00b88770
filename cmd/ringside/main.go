// Ringside runs distributed GPU jobs, and proves the cluster under them.
package main

import (
	"os"

	"ringside/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
