package monitor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheWayFollowsTheScheduler(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	resolve := func(v Via, scheduler string) string {
		way, err := v.Resolve(t.Context(), scheduler)
		if err != nil {
			return err.Error()
		}
		return string(way)
	}
	require.Equal(t, "ssh", resolve(Auto, "slurm"))
	require.Equal(t, "ssh", resolve(Auto, "oar"))
	for _, name := range []string{"srun", "oarsh"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\necho slurm 24.11.7"), 0o755))
	}
	require.Equal(t, "srun", resolve(Auto, "slurm"))
	require.Equal(t, "oarsh", resolve(Auto, "oar"))
	require.Equal(t, "ssh", resolve(Auto, "lsf"))
	require.Equal(t, "ssh", resolve(SSH, "slurm"))
	require.Equal(t, "cannot use srun: this cluster runs oar; use --via ssh", resolve(Srun, "oar"))
	require.Equal(t, "cannot use oarsh: this cluster runs slurm; use --via ssh", resolve(OARSH, "slurm"))
}

func TestAStepJoinsTheComponentThatHasItsNode(t *testing.T) {
	q := mixedQueue()
	srun := func(job, node int) string {
		all, err := posts(&q.jobs[job])
		require.NoError(t, err)
		return strings.Join(Srun.route(all[node], "x").Command(t.Context(), "true").Args, " ")
	}
	require.Regexp(t, "--jobid=7 --nodelist=n1 .*--het-group=0", srun(4, 0))
	require.Regexp(t, "--jobid=7 --nodelist=n3 .*--het-group=1", srun(4, 2))
	require.Contains(t, srun(2, 0), "--jobid=4 --nodelist=n2 ")
	require.NotContains(t, srun(2, 0), "--het-group")
}

func TestAttachNeedsOneRunningJob(t *testing.T) {
	q := mixedQueue()
	second := q.jobs[2]
	second.SetTask("3", "10")
	q.jobs = append(q.jobs, second)
	q.jobs[1].Suspended = true
	for want, a := range map[string]Attachment{
		"nothing is running to attach to: Job 9 ":         {Job: "9"},
		"nothing is running to attach to: Job 3_1 ":       {Job: "3_1"},
		"job 2 is suspended":                              {Job: "2"},
		"2 tasks of array 3 are running; name one, such ": {Job: "3"},
		`job 7 runs on n[1-3], not on "n4"`:               {Job: "7", Node: "n4"},
	} {
		a.Via = SSH
		_, err := Attach(t.Context(), q, a)
		require.ErrorContains(t, err, want)
	}
}
