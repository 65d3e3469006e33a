//go:build cluster

package cluster

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/build"
	"github.com/jobgpumonitor/jgm/test/lab"
)

func TestMonitorAndAttachOnOAR(t *testing.T) {
	t.Parallel()
	o := observer{Login: lab.PrivateOAR(t).Login(t, "alice"), t: t}
	o.Install(build.Jgm(t))
	job := o.Submit(untilGate, "-l", "/gpu=1,walltime=0:10")
	o.Wait(job, "Running")
	require.Equal(t, o.Home+"\n", o.Run("jgm", "attach", job, "--", "pwd"))

	monitor := o.monitor("--job", job)
	o.untilSampled(job, 1)
	o.Write("gate", "")
	require.NoError(t, monitor.Wait(), o.text("monitor.log"))
	require.Positive(t, *o.story(job).Memory.PeakBytes)
	o.Wait(job, "Terminated")
}
