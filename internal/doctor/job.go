package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/config"
	"github.com/jobgpumonitor/jgm/internal/mask"
	"github.com/jobgpumonitor/jgm/internal/sched"
	"github.com/jobgpumonitor/jgm/internal/sched/detect"
	"github.com/jobgpumonitor/jgm/internal/view"
	"github.com/jobgpumonitor/jgm/schema"
	"github.com/jobgpumonitor/jgm/wrapper"
)

func settings(context.Context) (found []Check) {
	s, complaints := wrapper.ReadSettings(os.Getenv)
	for _, complaint := range complaints {
		found = append(found, one(Problem, complaint.Error(), "correct the variable, or unset it")...)
	}
	if s.Disabled {
		found = append(found, one(Note, "JGM_DISABLED is set, so jgm run records nothing", "unset JGM_DISABLED")...)
	}
	if found == nil {
		return one(OK, "no JGM_* variable is amiss", "")
	}
	return found
}

func job(context.Context) []Check {
	j := wrapper.FindJob("", nil)
	if j.Scheduler == schema.NoScheduler {
		return one(OK, fmt.Sprintf("not inside a job; runs of %s go under cluster %s", j.User, j.Run.Cluster), "")
	}
	parts := []string{fmt.Sprintf("%s job %s of %s, run %s", j.Scheduler, j.Run.Job, j.User, j.Run)}
	if j.Rank != nil {
		parts = append(parts, fmt.Sprintf("rank %d", *j.Rank))
	}
	if deadline := j.Placement.Deadline; !deadline.IsZero() {
		parts = append(parts, view.Duration(time.Until(deadline))+" left")
	}
	return one(OK, strings.Join(parts, ", "), "")
}

func onCluster() bool {
	_, err := detect.Open(detect.Auto, detect.Options{})
	return err == nil || detect.FromEnv(os.Getenv).Scheduler != schema.NoScheduler
}

func scheduler(ctx context.Context) []Check {
	s, err := detect.Open(detect.Auto, detect.Options{})
	if err != nil {
		return one(Note, err.Error(), "on a cluster, put its commands on PATH, so that jgm can tell a time-out from a cancel")
	}
	cluster, err := s.Cluster(ctx)
	if err != nil {
		return one(Problem, err.Error(), "try the scheduler's own commands here")
	}
	found := one(OK, fmt.Sprintf("%s, cluster %s", s.Name(), cluster), "")
	_, err = s.Accounting(ctx, sched.Filter{User: wrapper.FindJob("", nil).User}, time.Now().Add(-time.Minute))
	if errors.Is(err, sched.ErrNoAccounting) {
		return append(found, one(Note, err.Error(), "run 'jgm agent install', which notes how jobs end before the scheduler forgets")...)
	} else if err != nil {
		return append(found, one(Note, err.Error(), "the ends of jobs stay unknown until accounting answers")...)
	}
	return found
}

func endpoint(context.Context) []Check {
	saved, err := config.Load()
	switch {
	case err != nil:
		return one(Problem, err.Error(), "mend the file, or remove it and run jgm setup")
	case saved.URL == "":
		return one(OK, "none is saved; the files answer by themselves, and 'jgm setup --url' adds one", "")
	}
	return one(OK, new(mask.Masker).Text(saved.URL)+"; 'jgm agent status' tells what has been shipped", "")
}
