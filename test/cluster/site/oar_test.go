//go:build cluster

package site

import (
	"os"
	"regexp"
	"testing"

	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/collector"
	"github.com/jobgpumonitor/jgm/test/lab"
)

// The OAR lab has a network of its own, so the collector writes to a file.
const toFile = `
exporters:
  file: {path: sent.jsonl, flush_interval: 100ms}
service:
  pipelines:
    logs: {exporters: [file]}
    metrics: {exporters: [file]}
    traces: {exporters: [file]}
`

func TestOARIsFoundAndPolled(t *testing.T) {
	t.Parallel()
	alice := lab.OAR(t).Login(t, "alice")
	alice.Install(build.Jgm(t))
	c := collector.New(t, alice.Install(collector.Shipped(t, "site.yaml")), "JGM_DIRS="+alice.Path("jgm"))
	c.Program, c.State, c.Dir, c.Command = alice.Install(c.Program), alice.Path("state"), alice.Home, alice.Command
	c.Args = append(c.Args, "--config", alice.Write("file.yaml", toFile))
	c.Set("poll_interval=250ms", "scheduler::interval=3s").Start()
	sent := func(what, pattern string) {
		lab.Until(t, what, func() (string, bool) {
			text, _ := os.ReadFile(alice.Path("sent.jsonl"))
			return c.Log(), regexp.MustCompile(pattern).Match(text)
		})
	}
	sent("the cluster's metrics", `"jgm.cluster.cpus"`)
	id := alice.Submit("jgm run -- sh -c 'exit 3'", "-l/gpu=1,walltime=0:10")
	sent("the job's end", `"Job `+id+` failed with exit code 3`)
	sent("its verdict", `"jgm.job.id","value":\{"stringValue":"`+id+`"\}[^\]]*\]\},"scopeLogs"[^\]]*"The job exited with code 3`)
	sent("its trace", `"name":"queue wait"`)
}
