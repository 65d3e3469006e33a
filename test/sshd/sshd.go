// Package sshd gives tests machines to log in to: a real sshd on loopback, with
// its own keys, known_hosts, ssh configuration and home. It needs no root,
// except to give a session a terminal.
package sshd

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"al.essio.dev/pkg/shellescape"
	"github.com/stretchr/testify/require"
)

// Network is a set of hosts and an ssh that reaches them and nothing else.
type Network struct {
	// Bin holds that ssh. Put it first on PATH.
	Bin string

	t       testing.TB
	dir     string
	sshd    string
	user    string
	account *syscall.Credential // nil for the user who runs the test
}

// New returns a network without hosts, or skips the test if OpenSSH is missing.
func New(t testing.TB) *Network {
	t.Helper()
	me, err := user.Current()
	require.NoError(t, err)
	return NewAs(t, me.Username)
}

// NewAs is New for another account, which takes root.
func NewAs(t testing.TB, name string) *Network {
	t.Helper()
	ssh, errSSH := exec.LookPath("ssh")
	sshd, errSSHD := exec.LookPath("/usr/sbin/sshd")
	if errSSH != nil || errSSHD != nil {
		t.Skip("OpenSSH's ssh and sshd are not installed")
	}
	// Unlike t.TempDir, this one is not below a directory closed to other accounts.
	dir, err := os.MkdirTemp("", "jgm-sshd-")
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	n := &Network{Bin: filepath.Join(dir, "bin"), t: t, dir: dir, sshd: sshd, user: name}

	account, err := user.Lookup(name)
	require.NoError(t, err)
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	if uid != os.Getuid() {
		n.account = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		require.NoError(t, os.Chown(dir, uid, gid))
	}
	if uid == 0 {
		// Only an sshd that runs as root insists on this directory.
		require.NoError(t, os.MkdirAll("/run/sshd", 0o755))
	}
	for _, key := range []string{"host_key", "user_key"} {
		n.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", n.path(key))
	}
	n.run("mkdir", n.Bin, n.path("hosts"))
	// ssh finds ~/.ssh through the password database, whatever HOME says.
	n.write(filepath.Join(n.Bin, "ssh"), "#!/bin/sh\nexec %s -F %s \"$@\"\n", ssh, n.path("ssh_config"))
	n.write(n.path("ssh_config"), `Include %[1]s/hosts/*.conf
Host *
ProxyCommand false
IdentityFile %[1]s/user_key
IdentitiesOnly yes
IdentityAgent none
GlobalKnownHostsFile /dev/null
UpdateHostKeys no
KexAlgorithms curve25519-sha256
`, dir)
	return n
}

// Options describe a host.
type Options struct {
	// Home is the home directory. Empty means a new one, not shared with anyone.
	Home string
	// Env is added to the environment of each session, as NAME=value.
	Env []string
	// Shell is the login shell, /bin/sh by default.
	Shell string
	// Config is more lines for the host's entry in ssh's configuration.
	Config string
	// Stranger leaves the host's key out of known_hosts.
	Stranger bool
}

// Host is one machine of a Network.
type Host struct {
	Name string
	Home string

	mu    sync.Mutex
	down  bool
	conns []*net.TCPConn
}

// Start adds a host, which lives until the end of the test.
func (n *Network) Start(name string, o Options) *Host {
	n.t.Helper()
	base := n.path("hosts/" + name)
	h := &Host{Name: name, Home: o.Home}
	if h.Home == "" {
		h.Home = base + ".home"
		n.run("mkdir", h.Home)
	}
	if o.Shell == "" {
		o.Shell = "/bin/sh"
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(n.t, err)

	key, err := os.ReadFile(n.path("host_key.pub"))
	require.NoError(n.t, err)
	if !o.Stranger {
		n.write(base+".known", "%s %s", name, key)
	}
	n.write(base+".conf", "Host %[1]s\n%[5]s\nHostName 127.0.0.1\nPort %[2]d\nHostKeyAlias %[1]s\nUser %[3]s\nProxyCommand none\nUserKnownHostsFile %[4]s.known\n",
		name, listener.Addr().(*net.TCPAddr).Port, n.user, base, o.Config)
	n.write(base+".login", "cd && exec env %s \"$SSH_ORIGINAL_COMMAND\"\n",
		shellescape.QuoteCommand(append(append([]string{"PATH=/usr/bin:/bin", "SHELL=" + o.Shell}, o.Env...), o.Shell, "-c")))
	n.write(base+".sshd", `HostKey %[1]s/host_key
AuthorizedKeysFile %[1]s/user_key.pub
PasswordAuthentication no
KbdInteractiveAuthentication no
StrictModes no
UsePAM no
PermitUserRC no
SetEnv "HOME=%[2]s"
ForceCommand exec /bin/sh %[3]s.login
`, n.dir, h.Home, base)

	var sessions sync.WaitGroup
	sessions.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			sessions.Go(func() { n.serve(h, conn, base) })
		}
	})
	n.t.Cleanup(func() {
		listener.Close()
		h.Down()
		sessions.Wait()
	})
	return h
}

// serve hands one connection to sshd as inetd does. Holding the port ourselves
// leaves no race for it, and lets a test cut connections.
func (n *Network) serve(h *Host, conn *net.TCPConn, base string) {
	defer conn.Close()
	h.mu.Lock()
	down := h.down
	if !down {
		h.conns = append(h.conns, conn)
	}
	h.mu.Unlock()
	if down {
		return
	}
	socket, err := conn.File()
	if err != nil {
		n.t.Error(err)
		return
	}
	defer socket.Close()
	cmd := n.command(n.sshd, "-i", "-f", base+".sshd", "-E", base+".log")
	cmd.Stdin, cmd.Stdout = socket, socket
	_ = cmd.Run() // sshd fails whenever the client leaves without a goodbye
}

// Down cuts the host's connections and refuses new ones.
func (h *Host) Down() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.down = true
	for _, conn := range h.conns {
		_, _ = conn.CloseWrite(), conn.CloseRead()
	}
}

// Up undoes Down.
func (h *Host) Up() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.down = false
}

// Connections returns how many connections the host has accepted.
func (h *Host) Connections() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.conns)
}

// Path returns a PATH entry for the environment that leads to the network's ssh.
func (n *Network) Path() string { return "PATH=" + n.Bin + ":/usr/bin:/bin" }

func (n *Network) path(name string) string { return filepath.Join(n.dir, name) }

func (n *Network) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: n.account}
	return cmd
}

func (n *Network) run(name string, args ...string) {
	n.t.Helper()
	out, err := n.command(name, args...).CombinedOutput()
	require.NoError(n.t, err, "%s", out)
}

// write goes through another process: a script that this one holds open while
// a parallel test forks could not be run ("text file busy").
func (n *Network) write(path, format string, args ...any) {
	n.t.Helper()
	cmd := n.command("/bin/sh", "-c", `cat >"$0" && chmod 755 "$0"`, path)
	cmd.Stdin = strings.NewReader(fmt.Sprintf(format, args...))
	require.NoError(n.t, cmd.Run())
}
