package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/jobgpumonitor/jgm/internal/config"
)

// Keepalive is what restarts the agent after a kill or a reboot.
type Keepalive string

// The keepalives. Auto picks the best that the node offers.
const (
	Auto    Keepalive = "auto"
	Cron    Keepalive = "cron"
	Systemd Keepalive = "systemd"
	None    Keepalive = "none"
)

const (
	noLinger     = "systemd stops your services when you log out, until 'loginctl enable-linger' has been run"
	noCronDaemon = "cron does not seem to run on this node, so nothing may restart the agent"
)

func choose(ctx context.Context, want Keepalive) (got Keepalive, caveat string, err error) {
	switch want {
	case Cron:
		_, err := readCrontab(ctx)
		// crontab takes a line whether or not anything will read it.
		if daemons, _ := filepath.Glob("/run/cron*.pid"); len(daemons) == 0 {
			return Cron, noCronDaemon, err
		}
		return Cron, "", err
	case Systemd:
		if _, err := call(ctx, "", "systemctl", "--user", "show-environment"); err != nil {
			return "", "", err
		}
		if out, _ := call(ctx, "", "loginctl", "show-user", strconv.Itoa(os.Getuid()), "--property=Linger"); !strings.Contains(out, "yes") {
			return Systemd, noLinger, nil
		}
		return Systemd, "", nil
	case None:
		return None, "", nil
	case Auto:
		_, caveat, noSystemd := choose(ctx, Systemd)
		if noSystemd == nil && caveat == "" {
			return Systemd, "", nil
		}
		_, cronCaveat, noCron := choose(ctx, Cron)
		if noCron == nil && (cronCaveat == "" || noSystemd != nil) {
			return Cron, cronCaveat, nil
		} else if noSystemd == nil {
			return Systemd, caveat, nil
		}
		return None, fmt.Sprintf("nothing will restart the agent after a kill or a reboot (%v; %v)", noCron, noSystemd), nil
	}
	return "", "", fmt.Errorf("no keepalive is called %q; use auto, cron, systemd or none", want)
}

func (k Keepalive) add(ctx context.Context, in *Installation) error {
	switch k {
	case Cron:
		// To cron, a bare percent sign ends the command.
		command := strings.ReplaceAll(shellescape.QuoteCommand(append(in.command(), "--detach")), "%", `\%`)
		return editCrontab(ctx, nameOf(in.path), "* * * * * "+command+" >/dev/null 2>&1")
	case Systemd:
		return addUnit(ctx, in)
	}
	return nil
}

func (k Keepalive) remove(ctx context.Context, installation string) error {
	switch k {
	case Cron:
		return editCrontab(ctx, nameOf(installation), "")
	case Systemd:
		return removeUnit(ctx, nameOf(installation)+".service")
	}
	return nil
}

type callError struct {
	program, complaint string
	cause              error
}

func (e *callError) Error() string {
	if e.complaint == "" {
		return e.program + ": " + e.cause.Error()
	}
	return e.program + ": " + strings.Join(strings.Fields(e.complaint), " ")
}

func (e *callError) Unwrap() error { return e.cause }

func call(ctx context.Context, input, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stderr, cmd.Env, cmd.WaitDelay = strings.NewReader(input), &complaint, append(os.Environ(), "LC_ALL=C"), time.Second
	out, err := cmd.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return "", errors.New("there is no " + program)
	} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", &callError{program, strings.TrimSpace(complaint.String()), err}
	}
	return string(out), nil
}

// readCrontab takes only a plain "there is none" for an empty table. After any
// other failure, writing one would wipe the user's own lines.
func readCrontab(ctx context.Context) (string, error) {
	table, err := call(ctx, "", "crontab", "-l")
	failure, _ := errors.AsType[*callError](err)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 &&
		(failure.complaint == "" || strings.Contains(failure.complaint, "no crontab") || strings.Contains(failure.complaint, "No such file")) {
		return "", nil
	}
	return table, err
}

// editCrontab replaces the line of that name, or removes it for "".
func editCrontab(ctx context.Context, name, entry string) error {
	table, err := readCrontab(ctx)
	if err != nil {
		return err
	}
	var edited strings.Builder
	for line := range strings.Lines(table) {
		if !strings.HasSuffix(strings.TrimSpace(line), "# "+name) {
			edited.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	if entry != "" {
		edited.WriteString(entry + " # " + name + "\n")
	}
	if edited.String() != table {
		_, err = call(ctx, edited.String(), "crontab", "-")
	}
	return err
}

// ExitStopped is the exit status with which an agent tells systemd not to start it again.
const ExitStopped = 3

// On a second login node the agent finds the lease taken and ends, and systemd
// tries again each minute, as cron does.
const unit = `[Unit]
Description=jgm agent
StartLimitIntervalSec=0

[Service]
ExecStart=%[1]s
Restart=always
RestartSec=60
RestartPreventExitStatus=%[2]d
SuccessExitStatus=%[2]d

[Install]
WantedBy=default.target
`

func unitPath(name string) (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "systemd", "user", name), err
}

func addUnit(ctx context.Context, in *Installation) error {
	name := nameOf(in.path) + ".service"
	path, err := unitPath(name)
	if err != nil {
		return err
	}
	words := in.command()
	for i, word := range words {
		if word = strings.NewReplacer(`"`, `\"`, "%", "%%").Replace(word); i > 0 {
			word = strings.ReplaceAll(word, "$", "$$") // the program's own path is not expanded
		}
		words[i] = `"` + word + `"`
	}
	if err := config.WritePrivate(path, fmt.Appendf(nil, unit, strings.Join(words, " "), ExitStopped)); err != nil {
		return err
	}
	if err := os.Chmod(path, 0o644); err != nil { // or systemd warns at each start
		return err
	}
	if _, err := call(ctx, "", "systemctl", "--user", "daemon-reload"); err != nil {
		return err
	}
	if _, err := call(ctx, "", "systemctl", "--user", "enable", name); err != nil {
		return err
	}
	// Unlike start, restart does not sit out RestartSec.
	verb := "restart"
	if _, held := lease(in.Root).Holder(); held {
		verb = "start"
	}
	_, err = call(ctx, "", "systemctl", "--user", verb, name)
	return err
}

func removeUnit(ctx context.Context, name string) error {
	path, err := unitPath(name)
	if err != nil {
		return err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_, err = call(ctx, "", "systemctl", "--user", "disable", "--now", name)
	if err = errors.Join(err, os.Remove(path)); err == nil {
		_, err = call(ctx, "", "systemctl", "--user", "daemon-reload")
	}
	return err
}
