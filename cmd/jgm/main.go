// Command jgm makes a job report on itself, and answers questions about it.
package main

import (
	"os"

	"github.com/jobgpumonitor/jgm/internal/cli"
	_ "github.com/jobgpumonitor/jgm/internal/hush" // before any library can write to stderr
)

func main() { os.Exit(cli.Main()) }
