// Package hook is the wrapper's end of the socket on which the programs of a
// job report on themselves. It puts the jobgpumonitor package within reach of
// every Python, and turns messages into events, spans and the jgm.value gauge.
// docs/protocol.md describes the messages.
package hook

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jobgpumonitor/jgm/internal/record"
	"github.com/jobgpumonitor/jgm/wrapper/python"
)

// SocketVariable names the socket in the environment of a wrapped command.
const SocketVariable = "JGM_SOCKET"

// Options configure a Server.
type Options struct {
	Getenv        func(string) string // the wrapper's environment
	Warn          func(error)         // told of bad settings, during Start
	Deadline      time.Time           // when the job will be killed; zero if unknown
	KeepBuffering bool                // leave Python's stdout block-buffered
	NoAuto        bool                // run nothing in a Python that does not import the package
	Rank          *int                // the wrapper's own, for programs that name none
}

// Server records what the programs of one command send. Its methods are safe
// for concurrent use.
type Server struct {
	opts   Options
	folder *folder
	loop   *loop
	close  sync.Once

	mu      sync.Mutex // guards session, and what the loop holds
	session *session
}

// Start listens on a socket in a private folder. What programs send is
// recorded under parent.
func Start(rec *record.Recorder, parent *record.Span, opts Options) (*Server, error) {
	checkSettings(opts.Getenv, opts.Warn)
	folder, err := openFolder(opts.Getenv)
	if err != nil {
		return nil, err
	}
	s := &Server{opts: opts, folder: folder, session: newSession(rec, parent, opts)}
	if s.loop, err = newLoop(folder.listener, &s.mu, s.session); err != nil {
		folder.close()
		return nil, err
	}
	go s.loop.run()
	return s, nil
}

// Env returns environ with what a command needs to report.
func (s *Server) Env(environ []string) []string {
	environ = slices.Clone(environ)
	swap := func(name string, with func(old string) string) {
		var old string
		environ = slices.DeleteFunc(environ, func(pair string) bool {
			value, found := strings.CutPrefix(pair, name+"=")
			if found {
				old = value
			}
			return found
		})
		environ = append(environ, name+"="+with(old))
	}
	set := func(name, value string) { swap(name, func(string) string { return value }) }

	set(SocketVariable, s.folder.socket)
	swap("PYTHONPATH", func(old string) string {
		dirs := []string{filepath.Join(s.folder.python, python.BootDir), filepath.Join(s.folder.python, python.SourceDir)}
		if s.opts.NoAuto {
			dirs = dirs[1:]
		}
		if old != "" { // an empty entry would mean the working directory
			dirs = append(dirs, old)
		}
		return strings.Join(dirs, ":")
	})
	switch {
	case s.opts.KeepBuffering:
		set("JGM_KEEP_BUFFERING", "1")
	case s.opts.NoAuto: // nothing of ours runs that could ask for line buffering
		set("PYTHONUNBUFFERED", "1")
	}
	return environ
}

// Activity returns when a counter last rose or a value came, zero if never, and
// the usual gap between such steps of late, zero until there were a few. They
// are counted anew after a stage begins or ends, or a bar or a program ends.
func (s *Server) Activity() (last time.Time, gap time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.session.rhythm.last, s.session.rhythm.usualGap()
}

// Pythons returns how many Pythons have loaded the package, forks aside.
func (s *Server) Pythons() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.session.pythons
}

// Finished gives the exit code of a program that says it has finished.
func (s *Server) Finished() <-chan int { return s.session.finished }

// DumpStacks records the stacks of every Python but its workers, with one of
// the schema's reasons. It returns how many answered, once all have, or ctx is
// done, or a few seconds have passed.
func (s *Server) DumpStacks(ctx context.Context, reason string) (answered int) {
	s.mu.Lock()
	answers := s.loop.askForStacks(reason)
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, stackPatience)
	defer cancel()
	for _, answer := range answers {
		select {
		case <-answer:
		case <-ctx.Done():
		}
	}
	for _, answer := range answers {
		select {
		case <-answer:
			answered++
		default:
		}
	}
	return answered
}

// Close records what was sent so far, ends the open spans and removes the
// socket. The package stays, for Pythons that outlive the command.
func (s *Server) Close(ctx context.Context) {
	s.close.Do(s.loop.stop)
	select {
	case <-s.loop.done:
		s.folder.close()
	case <-ctx.Done():
	}
}
