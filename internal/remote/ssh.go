package remote

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
)

// SSH is the route through the system's ssh to a host as ~/.ssh/config names
// it. Jump hosts, agents, Kerberos and host key checks are as the user set them.
type SSH string

// Command implements Route.
func (host SSH) Command(ctx context.Context, argv ...string) *exec.Cmd {
	return host.ssh(ctx, argv, "-T", "-x",
		"-o", "BatchMode=yes",
		"-o", "ConnectTimeout=10",
		"-o", "ServerAliveInterval=10",
		// A LocalForward for a notebook would take its port, or fail on it.
		"-o", "ClearAllForwardings=yes")
}

// Interactive implements Route.
func (host SSH) Interactive(ctx context.Context, tty bool, argv ...string) *exec.Cmd {
	return host.ssh(ctx, argv, terminalOption(tty))
}

func terminalOption(tty bool) string {
	if tty {
		return "-t"
	}
	return "-T"
}

func (host SSH) ssh(ctx context.Context, argv []string, options ...string) *exec.Cmd {
	// ssh takes no command for a host that has a RemoteCommand, an option that is unknown before 7.6.
	always := []string{"-o", "IgnoreUnknown=*", "-o", "RemoteCommand=none", "--", string(host), loginLine(argv)}
	return exec.CommandContext(ctx, "ssh", slices.Concat(options, always)...)
}

// loginLine returns the text that makes any login shell run argv. sh, csh and
// fish disagree about quotes, backslashes, newlines and '!', so the login shell
// sees only plain characters and octal escapes, and /bin/sh decodes them.
func loginLine(argv []string) string {
	var line strings.Builder
	line.WriteString(`exec /bin/sh -c 'eval "$(printf "$0")"' '`)
	for _, c := range []byte("exec " + shellescape.QuoteCommand(argv)) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte(" _-./=:,", c) >= 0 {
			line.WriteByte(c)
		} else {
			fmt.Fprintf(&line, `\%03o`, c)
		}
	}
	line.WriteByte('\'')
	return line.String()
}
