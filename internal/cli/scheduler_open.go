package cli

import (
	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
)

// localScheduler returns this machine's scheduler, under the cluster name that runs have.
func localScheduler() (sched.Scheduler, error) {
	cfg, err := config.Load()
	if err != nil {
		return nil, err
	}
	return detect.Open(detect.Auto, detect.Options{Cluster: cfg.ClusterName("")})
}
