package main

import (
	"bytes"
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// address returns the usual loopback address, or any other when that is taken.
func address(port string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return "", err
		}
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

// serve starts a program that outlives this one, and waits until it answers at a URL.
func (d demo) serve(ready string, env []string, program string, args ...string) error {
	name := filepath.Join(d.dir, filepath.Base(program))
	log, err := os.Create(name + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Env = append(env, d.mark())
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := os.WriteFile(name+".pid", []byte(strconv.Itoa(cmd.Process.Pid)), 0o600); err != nil {
		return err
	}
	err = retry(func() error {
		_, err := get(ready)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s did not start; see %s.log: %w", program, name, err)
	}
	return nil
}

// mark is in the environment of the demo's servers, so that a recycled pid is never taken for one.
func (d demo) mark() string { return "JGM_DIRS=" + filepath.Join(d.dir, "jgm") }

// stop ends the servers of an earlier demo, and removes what it stored.
func (d demo) stop() error {
	files, _ := filepath.Glob(filepath.Join(d.dir, "*.pid"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		err := retry(func() error {
			if env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)); !bytes.Contains(env, []byte(d.mark()+"\x00")) {
				return nil
			}
			return cmp.Or(syscall.Kill(pid, syscall.SIGKILL), fmt.Errorf("process %d does not end", pid))
		})
		if err != nil {
			return err
		}
	}
	return os.RemoveAll(d.dir)
}

func retry(try func() error) error {
	deadline := time.Now().Add(time.Minute)
	for {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(200 * time.Millisecond)
	}
}
