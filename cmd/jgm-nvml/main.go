//go:build cgo

// Command jgm-nvml reads NVIDIA's cards for jgm, which starts it. It is a
// process of its own because NVML can hang, and can kill its caller.
//
// It answers each gpu.Query on stdin with a gpu.Reply on stdout, one JSON line
// each, and ends with its input:
//
//	echo {} | jgm-nvml
//
// Link it with -z lazy, or it will not start with an old driver or none.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/jobgpumonitor/jgm/internal/gpu"
	"github.com/jobgpumonitor/jgm/internal/version"
)

func main() {
	if len(os.Args) > 1 {
		fmt.Printf("jgm-nvml %s reads NVIDIA's cards for jgm, which starts it. To try it: echo {} | jgm-nvml\n", version.Version)
		return
	}
	// Some sites signal every process of a job, and sampling has to outlast that.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2)
	runtime.GOMAXPROCS(1)

	in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	driver, err := openDriver()
	if err != nil {
		_ = out.Encode(gpu.Reply{Error: err.Error()})
		os.Exit(1)
	}
	for {
		var query gpu.Query
		if in.Decode(&query) != nil || out.Encode(gpu.Reply{Cards: driver.read(query)}) != nil {
			return
		}
	}
}
