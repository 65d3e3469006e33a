package show

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/jobgpumonitor/jgm/test/build"
)

func TestScripts(t *testing.T) {
	jgm := build.Jgm(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(jgm)+":/usr/bin:/bin")
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("JGM_DIR", filepath.Join(env.WorkDir, "jgm"))
			env.Setenv("JGM_SCHEDULER", "none")
			env.Setenv("LANG", "C.UTF-8")
			return os.CopyFS(filepath.Join(env.WorkDir, "format-1"), os.DirFS("testdata/format-1"))
		},
	})
}
