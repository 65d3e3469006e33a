package job

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/internal/doctor"
)

// examine runs jgm doctor with no scheduler's commands in reach.
func examine(t *testing.T, env ...string) (checks map[string]doctor.Check, status int) {
	out := newShell(t, env...).run(`PATH=/nowhere $JGM doctor --json`)
	var report doctor.Report
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &report), out.Stderr)
	require.Equal(t, out.Status == 0, report.OK)
	checks = map[string]doctor.Check{}
	for _, c := range report.Checks {
		checks[c.Name] = c
		require.True(t, c.Status == doctor.OK || c.Fix != "", "%s says nothing of a fix", c.Name)
	}
	return checks, out.Status.ExitStatus()
}

func TestDoctorOnABareMachine(t *testing.T) {
	t.Parallel()
	checks, status := examine(t)
	require.Zero(t, status)
	require.Equal(t, doctor.OK, checks["directory"].Status)
	require.Equal(t, doctor.Note, checks["scheduler"].Status)
	require.Equal(t, "no Python 3 on PATH", checks["python"].Detail)
	require.Contains(t, checks["job"].Detail, "not inside a job")
}

func TestDoctorNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	checks, status := examine(t, "JGM_DIR=/proc/missing/jgm", "JGM_SAMPLE_S=often", "PBS_JOBID=12.server", "PBS_ENVIRONMENT=PBS_BATCH")
	require.Equal(t, 1, status)
	require.Equal(t, doctor.Problem, checks["directory"].Status)
	require.Contains(t, checks["directory"].Fix, "JGM_DIR")
	require.Contains(t, checks["settings"].Detail, `JGM_SAMPLE_S="often"`)
	require.Contains(t, checks["job"].Detail, "pbs job 12")
}
