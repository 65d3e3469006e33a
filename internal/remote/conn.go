package remote

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// marker starts every line that is meant for us. Start-up files of shells
	// and a site's task prolog print to the same stream.
	marker = "@jgm@ "
	// maxMessage is the longest line that is read from a node.
	maxMessage = 16 << 20
	// closeWait is how long the other side has to leave by itself. A step that
	// is killed instead counts as failed in the job's accounting.
	closeWait = 10 * time.Second
)

// Conn is a conversation in JSON messages with `jgm serve` on a node. One
// goroutine may send while another receives.
type Conn struct {
	// Program is the path of the jgm that answers, on the node.
	Program string

	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *os.File
	lines  *bufio.Scanner
	stderr tail
	exited chan struct{}
}

// Dial starts `jgm serve SERVICE` at the end of the route. It uses the node's
// jgm if that knows the service, and otherwise copies this one there. The
// context bounds only the start.
func Dial(ctx context.Context, route Route, service string) (*Conn, error) {
	own, err := ownRelease()
	if err != nil {
		return nil, err
	}
	c, err := start(route.Command(context.WithoutCancel(ctx), "/bin/sh", "-c", bootstrap, "jgm", service, own.id))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, c.Close)
	err = c.greet(ctx, own)
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func start(cmd *exec.Cmd) (*Conn, error) {
	c := &Conn{cmd: cmd, exited: make(chan struct{})}
	stdout, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Stdout, cmd.Stderr = theirs, &c.stderr
	// Ctrl-C is for us: srun would answer it by killing the step.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	// A ControlPersist master keeps stderr open long after ssh has left.
	cmd.WaitDelay = 200 * time.Millisecond
	if c.stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stdout.Close()
		return nil, err
	}
	c.stdout, c.lines = stdout, bufio.NewScanner(stdout)
	c.lines.Buffer(nil, maxMessage)
	go func() {
		_ = cmd.Wait() // the status is read from ProcessState
		close(c.exited)
	}()
	return c, nil
}

// Send writes one message.
func (c *Conn) Send(message any) error {
	if err := json.NewEncoder(c.stdin).Encode(message); err != nil {
		return c.failure()
	}
	return nil
}

// Receive reads the next message. When the other side has left of its own
// accord, the error is io.EOF.
func (c *Conn) Receive(message any) error {
	line, err := c.next()
	if err != nil {
		return err
	}
	return json.Unmarshal(line, message)
}

// Ask sends a message and waits for the answer. After an error, nobody knows
// whether the message arrived, and the connection is closed.
func (c *Conn) Ask(ctx context.Context, question, answer any) error {
	stop := context.AfterFunc(ctx, c.kill)
	err := c.Send(question)
	if err == nil {
		err = c.Receive(answer)
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.kill()
	}
	return err
}

// Hangup tells the other side to finish. Its last messages can still be received.
func (c *Conn) Hangup() {
	c.stdin.Close()
	go func() {
		select {
		case <-c.exited:
		case <-time.After(closeWait):
			c.kill()
		}
	}()
}

// Close hangs up and waits until the other side has left.
func (c *Conn) Close() {
	c.Hangup()
	<-c.exited
	c.stdout.Close()
}

func (c *Conn) kill() {
	c.stdin.Close()
	// srun needs a signal that it can catch to take its step with it.
	_ = c.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-c.exited:
	case <-time.After(time.Second):
		_ = c.cmd.Process.Kill()
	}
	c.stdout.Close()
}

func (c *Conn) next() ([]byte, error) {
	for c.lines.Scan() {
		if _, line, ok := bytes.Cut(c.lines.Bytes(), []byte(marker)); ok {
			return line, nil
		}
	}
	if errors.Is(c.lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("the node sent a line of over %d MiB", maxMessage>>20)
	}
	return nil, c.failure()
}

// failure says why the connection ended, in the words of ssh or srun.
func (c *Conn) failure() error {
	c.Hangup()
	<-c.exited
	if c.cmd.ProcessState.Success() {
		return io.EOF
	}
	said := c.stderr.lastLine()
	switch {
	case said == "":
		return fmt.Errorf("%s ended with %s", c.cmd.Args[0], c.cmd.ProcessState)
	case strings.HasPrefix(said, "Host key verification failed"):
		return errors.New("host key unknown or changed; log in once with ssh to check it")
	}
	return errors.New(said)
}

// tail keeps the end of what is written to it.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-2048):]
	return len(p), nil
}

func (t *tail) lastLine() string {
	text := strings.TrimSpace(string(t.text))
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// Peer is the node's end of a Conn.
type Peer struct {
	in  *json.Decoder
	mu  sync.Mutex
	out io.Writer
}

// NewPeer returns the peer that listens to in and answers on out.
func NewPeer(in io.Reader, out io.Writer) *Peer { return &Peer{in: json.NewDecoder(in), out: out} }

// Receive reads the next message, or returns io.EOF after the caller's Hangup.
func (p *Peer) Receive(message any) error { return p.in.Decode(message) }

// Send writes one message. It is safe for concurrent use.
func (p *Peer) Send(message any) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err = fmt.Fprintf(p.out, "%s%s\n", marker, text)
	return err
}
