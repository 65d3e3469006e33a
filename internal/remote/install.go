package remote

import (
	"context"
	"crypto/sha256"
	_ "embed" // bootstrap.sh
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

//go:embed bootstrap.sh
var bootstrap string

// release is this jgm as it is copied to a node.
type release struct {
	id       string // names the directory of the copy, so that releases do not meet
	platform string // as `uname -sm` prints it
	programs []program
}

type program struct{ name, path string }

var ownRelease = sync.OnceValues(func() (release, error) {
	var r release
	if nvml, ok := nvmlProgram(); ok {
		r.programs = append(r.programs, program{"jgm-nvml", nvml})
	}
	// jgm goes last: a copy counts as whole once it is there.
	r.programs = append(r.programs, program{"jgm", "/proc/self/exe"})
	hash := sha256.New()
	for _, p := range r.programs {
		f, err := os.Open(p.path)
		if err != nil {
			return r, err
		}
		_, err = io.Copy(hash, f)
		f.Close()
		if err != nil {
			return r, err
		}
	}
	r.id = hex.EncodeToString(hash.Sum(nil)[:8])
	var system unix.Utsname
	err := unix.Uname(&system)
	r.platform = unix.ByteSliceToString(system.Sysname[:]) + " " + unix.ByteSliceToString(system.Machine[:])
	return r, err
})

func nvmlProgram() (string, bool) {
	self, _ := os.Executable()
	for _, name := range []string{filepath.Join(filepath.Dir(self), "jgm-nvml"), "jgm-nvml"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

// copying limits how many nodes are sent a copy at once. Where they share a
// home, those that had to wait find it there.
var copying = make(chan struct{}, 2)

// greet is the caller's side of bootstrap.sh.
func (c *Conn) greet(ctx context.Context, own release) error {
	left, hasTurn := own.programs, false
	for {
		line, err := c.next()
		if errors.Is(err, io.EOF) {
			return errors.New("the login shell left without running the command")
		} else if err != nil {
			return err
		}
		switch word, rest, _ := strings.Cut(string(line), " "); {
		case word == "ready":
			c.Program = rest
			return nil
		case word == "missing" && rest != own.platform:
			return fmt.Errorf("it has no jgm, and this one is for %s, not %s; install jgm there", own.platform, rest)
		case word == "missing" && !hasTurn:
			hasTurn = true
			select {
			case copying <- struct{}{}:
				defer func() { <-copying }()
			case <-ctx.Done():
				return context.Cause(ctx)
			}
			_, err = fmt.Fprintln(c.stdin)
		case word == "next" && len(left) > 0:
			err, left = c.sendProgram(left[0]), left[1:]
		case word == "next":
			_, err = fmt.Fprintln(c.stdin, "end")
		default:
			return errors.New(rest)
		}
		if err != nil {
			return fmt.Errorf("cannot copy jgm there: %w", err)
		}
	}
}

func (c *Conn) sendProgram(p program) error {
	f, err := os.Open(p.path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintln(c.stdin, p.name, info.Size()); err != nil {
		return err
	}
	// Some shells read ahead, so the bytes wait until the line has been taken.
	if _, err := c.next(); err != nil {
		return err
	}
	// A node that stops reading says why on its next line.
	_, _ = io.Copy(c.stdin, f)
	return nil
}
