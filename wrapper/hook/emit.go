package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/jobgpumonitor/jgm/internal/record"
)

// sendPatience is how long Send waits for a wrapper that has been stopped.
const sendPatience = time.Second

// Compose makes a message from the arguments of jgm emit: a type, and fields
// as NAME=VALUE.
func Compose(kind string, words []string, now time.Time) ([]byte, error) {
	fields := map[string]any{}
	for _, word := range words {
		name, value, ok := strings.Cut(word, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("%q is not of the form NAME=VALUE, as in: jgm emit stage name=eval", word)
		}
		if len(name) > maxNameBytes {
			return nil, errLongName
		}
		fields[name] = typed(name, value)
	}
	m := map[string]any{"type": kind, "time_ns": now.UnixNano()}
	lift := func(names ...string) {
		for _, name := range names {
			if value, ok := fields[name]; ok {
				m[name] = value
				delete(fields, name)
			}
		}
	}
	var err error
	switch kind {
	case "stage":
		lift("name", "done", "error")
		if m["fields"] = fields; m["name"] == nil && m["done"] != true {
			err = errors.New("a stage needs name=NAME, or done=true")
		}
	case "values":
		lift("step")
		m["values"], err = fields, allNumbers(fields)
		if len(fields) == 0 {
			err = errors.New("values need at least one NAME=NUMBER")
		}
	case "progress":
		lift("name", "unit", "done")
		err = allNumbers(fields)
		lift("n", "total")
		if m["values"] = fields; m["n"] == nil {
			err = errors.New("progress needs n=NUMBER")
		}
	default:
		m["type"], m["name"], m["fields"] = "event", kind, fields
		if kind == "" || strings.Contains(kind, "=") {
			err = fmt.Errorf("%q is no type of event; the type comes before the fields", kind)
		}
	}
	if err != nil {
		return nil, err
	}
	if name, _ := m["name"].(string); len(name) > maxNameBytes {
		return nil, errLongName
	}
	line, err := json.Marshal(m)
	if len(line) >= MaxMessageBytes {
		return nil, errTooLong
	}
	return append(line, '\n'), err
}

// typed reads a value as JSON would if it is a number, true or false. So 007 stays text.
func typed(name, value string) any {
	switch {
	case slices.Contains([]string{"name", "unit", "error"}, name):
	case value == "true", value == "false":
		return value == "true"
	case value != "" && strings.Trim(value, "0123456789+-.eE") == "" && json.Valid([]byte(value)):
		return json.Number(value)
	}
	return value
}

func allNumbers(fields map[string]any) error {
	for name, value := range fields {
		if _, ok := parseNumber([]byte(fmt.Sprint(value))); !ok {
			return fmt.Errorf("%s=%v is not a number", name, value)
		}
	}
	return nil
}

// Send gives a message to the wrapper that listens on socket.
func Send(socket string, line []byte) error {
	conn, err := dial(socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetWriteDeadline(time.Now().Add(sendPatience))
	_, err = conn.Write(line)
	return err
}

func dial(socket string) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: socket}); err != nil {
		unix.Close(fd)
		return nil, &fs.PathError{Op: "connect to", Path: socket, Err: err}
	}
	return os.NewFile(uintptr(fd), socket), nil
}

// Record records one message where there is no wrapper to send it to.
func Record(rec *record.Recorder, line []byte, now time.Time) error {
	m, err := new(parser).parse(line)
	if err != nil {
		return err
	}
	s := newSession(rec, nil, Options{})
	err = s.handle(s.shared, m, now)
	s.end(now)
	rec.Collect()
	return err
}
