package agent

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/config"
)

// Installation says that a directory should have an agent, and how to start
// it. It lies beside the settings, as a proxy's URL may hold a password. Every
// login node sees it go, which is how one node stops the agent on another.
type Installation struct {
	Version int    `json:"version"`
	Root    string `json:"directory"`
	Program string `json:"program"`
	// Built is the program's modification time, so that installing a new one restarts the agent.
	Built           int64   `json:"built"`
	IntervalSeconds float64 `json:"interval_seconds,omitempty"`
	// Env holds what cron and systemd would not pass on.
	Env   []string             `json:"environment"`
	Nodes map[string]Keepalive `json:"nodes"`

	path string
}

// kept lists the beginnings of the variables that say how to reach the
// scheduler, the network and the settings.
var kept = []string{
	"PATH=", "LD_LIBRARY_PATH=", "HOME=", "USER=", "LOGNAME=", "TZ=", "XDG_CONFIG_HOME=", "JGM_CONFIG=", "JGM_CLUSTER=", "JGM_SCHEDULER=",
	"SLURM_CONF", "SLURM_CLUSTERS=", "OARCONFFILE=", "OARDIR=", "PBS_CONF_FILE=", "PBS_DEFAULT=", "PBS_SERVER=", "PBS_EXEC=",
	"LSF_", "EGO_", "HTTP_PROXY=", "HTTPS_PROXY=", "NO_PROXY=", "SSL_CERT_", "OTEL_EXPORTER_OTLP_",
}

func keptEnvironment() []string {
	return slices.Sorted(slices.Values(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return !slices.ContainsFunc(kept, func(start string) bool { return strings.HasPrefix(strings.ToUpper(variable), start) })
	})))
}

// installationPath gives each directory a file of its own.
func installationPath(root string) (string, error) {
	settings, err := config.Path()
	sum := sha256.Sum256([]byte(root))
	return filepath.Join(filepath.Dir(settings), "jgm-agent-"+hex.EncodeToString(sum[:4])+".json"), err
}

// nameOf returns the name that an installation has in crontabs and as a unit.
func nameOf(path string) string { return strings.TrimSuffix(filepath.Base(path), ".json") }

func installationFor(root string) (*Installation, error) {
	path, err := installationPath(root)
	if err != nil {
		return nil, err
	}
	return readInstallation(path)
}

func readInstallation(path string) (*Installation, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	in := &Installation{path: path}
	if err := json.Unmarshal(text, in); err != nil || in.Version != 1 || !filepath.IsAbs(in.Root) {
		return nil, fmt.Errorf("%s is damaged, or from a newer jgm; run 'jgm agent install' again", path)
	}
	return in, nil
}

func (in *Installation) save() error {
	text, err := json.MarshalIndent(in, "", "  ")
	if err != nil {
		return err
	}
	return config.WritePrivate(in.path, append(text, '\n'))
}

func (in *Installation) interval() time.Duration {
	return time.Duration(in.IntervalSeconds * float64(time.Second))
}

// sameAgent reports whether both start the same agent, wherever they do.
func (in *Installation) sameAgent(other *Installation) bool {
	return in.Program == other.Program && in.Built == other.Built && in.IntervalSeconds == other.IntervalSeconds && slices.Equal(in.Env, other.Env)
}

// removed tells a file that was removed from a home that is not mounted just now.
func removed(path string, err error) bool {
	if !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	_, err = os.Stat(filepath.Dir(path))
	return err == nil
}

// revoked reports whether the agent should end, with ErrStopped unless another is to follow.
func (in *Installation) revoked() (bool, error) {
	if in == nil {
		return false, nil
	}
	now, err := readInstallation(in.path)
	if err == nil && !in.sameAgent(now) {
		return true, nil
	}
	if removed(in.path, err) {
		return true, ErrStopped
	}
	return false, nil
}
