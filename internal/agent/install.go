package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jobgpumonitor/jgm/internal/spool/state"
)

// patience is how long to wait for an agent to start or to end.
const patience = 20 * time.Second

// Install starts an agent for the directory, unless one runs on any node, and
// has this node restart it. It returns what the user should know of the latter.
func Install(ctx context.Context, root string, keepalive Keepalive, interval time.Duration) (caveat string, err error) {
	in, err := newInstallation(root, interval)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(logPath(root)), 0o700); err != nil {
		return "", fmt.Errorf("%w; set JGM_DIR", err)
	}
	if keepalive, caveat, err = choose(ctx, keepalive); err != nil {
		return "", err
	}
	old, _ := readInstallation(in.path)
	if old != nil && old.Nodes != nil {
		in.Nodes = old.Nodes
	}
	before, _ := lease(root).Holder()
	node, _ := os.Hostname()
	previous := in.Nodes[node]
	in.Nodes[node] = keepalive
	if err := in.save(); err != nil {
		return "", err
	}
	if old != nil && !old.sameAgent(in) {
		// One that runs in a terminal does not give way, and is as good.
		await(ctx, func() bool {
			now, _ := lease(root).Holder()
			return now.Token != before.Token || now.Role != roleInstalled
		})
	}
	if previous != keepalive {
		_ = previous.remove(ctx, in.path) // a second keepalive does no harm
	}
	if err := keepalive.add(ctx, in); err != nil {
		if old == nil {
			_ = os.Remove(in.path)
		}
		return "", fmt.Errorf("%w; try another --keepalive", err)
	}
	if keepalive != Systemd {
		if err := in.detach(); err != nil {
			return "", err
		}
	}
	if !await(ctx, func() bool { return Inspect(ctx, root).Version != "" }) {
		return "", fmt.Errorf("the agent has not started; see %s", logPath(root))
	}
	return caveat, nil
}

func newInstallation(root string, interval time.Duration) (*Installation, error) {
	path, err := installationPath(root)
	if err != nil {
		return nil, err
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(program)
	if err != nil {
		return nil, err
	}
	// A link on PATH outlives the version that it points to now.
	if link, err := exec.LookPath(os.Args[0]); err == nil && filepath.IsAbs(link) {
		if linked, err := os.Stat(link); err == nil && os.SameFile(info, linked) {
			program = link
		}
	}
	if strings.ContainsAny(program+path, "\r\n\\") {
		return nil, fmt.Errorf("cron and systemd cannot take a line break or a backslash in %q or %q", program, path)
	}
	return &Installation{
		Version: 1, Root: root, Program: program, Built: info.ModTime().Unix(), IntervalSeconds: interval.Seconds(),
		Env: keptEnvironment(), Nodes: map[string]Keepalive{}, path: path,
	}, nil
}

func (in *Installation) command() []string {
	return []string{in.Program, "agent", "run", "--installed", in.path}
}

// detach starts the agent in a session of its own, unless one is running.
func (in *Installation) detach() error {
	if _, held := lease(in.Root).Holder(); held {
		return nil
	}
	argv := in.command()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = "/", in.Env, &syscall.SysProcAttr{Setsid: true}
	if log, err := logFile(logPath(in.Root)).open(); err == nil {
		defer log.Close()
		cmd.Stderr = log
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot start the agent: %w", err)
	}
	return cmd.Process.Release()
}

// RunInstalled is what cron and systemd call. With detach it returns once an
// agent has been started. If the installation is gone, as after a stop on
// another node, it takes itself out of this node's crontab.
func RunInstalled(ctx context.Context, path string, detach bool) error {
	in, err := readInstallation(path)
	if removed(path, err) && detach {
		return Cron.remove(ctx, path)
	} else if removed(path, err) {
		return ErrStopped
	} else if err != nil {
		return err
	}
	if detach {
		return in.detach()
	}
	for _, variable := range in.Env {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // they came from an environment
	}
	return Run(ctx, Options{Root: in.Root, Interval: in.interval(), Log: Log{logFile(logPath(in.Root))}, Installed: in})
}

// Stop removes the installation and this node's keepalive, and waits for the
// agent to end, on whichever node it runs. It returns the status before.
func Stop(ctx context.Context, root string) (Status, error) {
	before := Inspect(ctx, root)
	path, err := installationPath(root)
	if err != nil {
		return before, err
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return before, err
	}
	node, _ := os.Hostname()
	for _, keepalive := range []Keepalive{Cron, Systemd} {
		// The other is tried too, in case the node has been renamed.
		if failure := keepalive.remove(ctx, path); keepalive == before.Keepalive[node] {
			err = failure
		}
	}
	var holder state.Holder
	signalled := ""
	if !await(ctx, func() (gone bool) {
		var held bool
		if holder, held = lease(root).Holder(); held && holder.Local() && holder.PID > 1 && signalled != holder.Token {
			signalled, _ = holder.Token, syscall.Kill(holder.PID, syscall.SIGTERM)
		}
		return !held
	}) {
		return before, fmt.Errorf("process %d on %s has not ended yet; if it was not installed, end it there", holder.PID, holder.Host)
	}
	return before, err
}

func await(ctx context.Context, done func() bool) bool {
	for deadline := time.Now().Add(patience); !done(); {
		if time.Now().After(deadline) || !pause(ctx, 50*time.Millisecond) {
			return false
		}
	}
	return true
}
