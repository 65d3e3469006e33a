// Package backends runs real telemetry backends, and jgm-collector with the
// shipped configurations, on loopback until a test ends.
package backends

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long to wait for a server, or for data to reach it.
const Patience = 90 * time.Second

// Server is a running program and the URL that it answers at.
type Server struct {
	URL string

	cmd    *exec.Cmd
	exited chan struct{}
	log    string
}

// FreeAddress returns a loopback address that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// start runs cmd and waits until it answers at a path. A failed test shows its log.
func start(t testing.TB, cmd *exec.Cmd, address, readyPath string) *Server {
	t.Helper()
	s := &Server{URL: "http://" + address, cmd: cmd, exited: make(chan struct{}), log: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(s.log)
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // the log says more than the status
		close(s.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		<-s.exited
		if text := s.Log(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", filepath.Base(cmd.Path), text[max(len(text)-3000, 0):])
		}
	})
	for deadline := time.After(Patience); ; {
		if _, err = s.Get(readyPath, nil); err == nil {
			return s
		}
		select {
		case <-s.exited:
			t.Fatalf("%s ended at its start", cmd.Path)
		case <-deadline:
			t.Fatalf("%s does not answer: %v", cmd.Path, err)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Log returns what the program has written so far.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.log)
	return string(text)
}

// Get returns the body of a request that is answered with 200.
func (s *Server) Get(path string, query url.Values) ([]byte, error) {
	client := http.Client{Timeout: 30 * time.Second}
	resp, err := client.Get(s.URL + path + "?" + query.Encode())
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s: %s", path, resp.Status, body)
	}
	return body, err
}
