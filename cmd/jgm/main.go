// Command jgm makes a job report on itself, and answers questions about it.
package main

import (
	"os"

	"github.com/jobgpumonitor/jgm/internal/cli"
)

func main() { os.Exit(cli.Main()) }
