package remote

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/jobgpumonitor/jgm/test/sshd"
)

var awkward = []string{
	"", " ", "two words", `it's`, `"quoted"`, `$HOME`, "`id`", "$(id)", `back\slash`, `\\`, `\`, `\'`, `\047`, "100%s",
	"line\nbreak\n", "!!", "!1", "*", "~", "{a,b}", "a;b", "#", ":", "-n", "é\xff\x01\x7f\x81", "\t",
}

func network(t *testing.T) *sshd.Network {
	n := sshd.New(t)
	t.Setenv("PATH", strings.TrimPrefix(n.Path(), "PATH="))
	return n
}

func TestArgumentsArriveAsWrittenUnderEveryLoginShell(t *testing.T) {
	n := network(t)
	for _, name := range []string{"sh", "bash", "zsh", "tcsh", "fish"} {
		t.Run(name, func(t *testing.T) {
			shell, err := exec.LookPath(name)
			if err != nil {
				t.Skipf("%s is not installed", name)
			}
			n.Start(name, sshd.Options{Shell: shell})
			out, err := SSH(name).Command(t.Context(), slices.Concat([]string{"printf", `%s\0`}, awkward)...).Output()
			require.NoError(t, err)
			require.Equal(t, strings.Join(awkward, "\x00")+"\x00", string(out))
		})
	}
}

func TestAPersonGetsATerminal(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root's sshd can hand out a terminal")
	}
	network(t).Start("a", sshd.Options{})
	for tty, want := range map[bool]string{true: "/dev/pts/", false: "not a tty"} {
		terminal, err := pty.Start(SSH("a").Interactive(t.Context(), tty, "tty"))
		require.NoError(t, err)
		screen, _ := io.ReadAll(terminal) // it ends in EIO
		require.NoError(t, terminal.Close())
		require.Contains(t, string(screen), want)
	}
}

func TestAHostNameIsNeverAnOption(t *testing.T) {
	network(t)
	proof := filepath.Join(t.TempDir(), "ran")
	require.Error(t, SSH("-oProxyCommand=touch "+proof).Command(t.Context(), "true").Run())
	require.NoFileExists(t, proof)
}

func FuzzLoginLine(f *testing.F) {
	for _, arg := range awkward {
		f.Add(arg)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		if strings.Contains(arg, "\x00") || len(arg) > 4096 {
			t.Skip()
		}
		out, err := exec.Command("/bin/sh", "-c", loginLine([]string{"printf", "%s", arg})).Output()
		require.NoError(t, err)
		require.Equal(t, arg, string(out))
	})
}

func TestAStepLeavesTheCallersJobBehind(t *testing.T) {
	for _, name := range []string{"SLURM_CONF", "SLURM_JOB_ID", "SLURM_MEM_PER_NODE", "SRUN_CPUS_PER_TASK", "CUDA_VISIBLE_DEVICES", "LANG"} {
		t.Setenv(name, "x")
	}
	env := Step{Job: "7", Node: "n1"}.Command(t.Context(), "true").Env
	env = slices.DeleteFunc(env, func(entry string) bool { return !strings.HasSuffix(entry, "=x") })
	require.ElementsMatch(t, []string{"SLURM_CONF=x", "LANG=x"}, env)
}

func TestStepsOverlapSince2205(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	require.ErrorContains(t, StepsOverlap(t.Context()), "cannot run srun")
	for version, harmless := range map[string]bool{"slurm 20.11.9": false, "slurm-wlm 21.08.5": false, "slurm-wlm 22.05.8": true, "slurm 26.05.0": true} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "srun"), []byte("#!/bin/sh\necho "+version), 0o755))
		require.Equal(t, harmless, StepsOverlap(t.Context()) == nil, version)
	}
}
