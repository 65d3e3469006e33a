package pool

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of the node and job files.
const (
	maxFileSize = 16 << 20
	maxNodes    = 1000
	maxTasks    = 10000
)

// Node is an entry of the node file.
type Node struct {
	Name string `json:"name"`
	Env  string `json:"env,omitempty"`
}

// Job is an entry of the job file.
type Job struct {
	Command      string   `json:"command"`
	Args         []string `json:"args,omitempty"`
	RelativePath string   `json:"relative_path,omitempty"`
	Env          string   `json:"env,omitempty"`
	Times        int      `json:"n_submission"`
}

// ReadNodes reads a node file.
func ReadNodes(path string) ([]Node, error) { return readFile(path, parseNodes) }

// ReadJobs reads a job file.
func ReadJobs(path string) ([]Job, error) { return readFile(path, parseJobs) }

func readFile[T any](path string, parse func([]byte) ([]T, error)) ([]T, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, textunicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s: larger than %d MiB", path, maxFileSize>>20)
	}
	entries, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return entries, nil
}

func parseNodes(text []byte) ([]Node, error) {
	var nodes []Node
	var node Node
	seen := map[string]bool{}
	r := newEntryReader(text)
	name := func() error {
		err := r.trimmed(&node.Name)
		switch {
		case err != nil:
			return err
		case node.Name == "" || node.Name[0] == '-' || strings.ContainsFunc(node.Name, notInHostName):
			return fmt.Errorf("%q is not a host name", node.Name)
		case seen[node.Name]:
			return fmt.Errorf("%q is listed twice", node.Name)
		case len(nodes) == maxNodes:
			return fmt.Errorf("more than %d nodes", maxNodes)
		}
		seen[node.Name] = true
		return nil
	}
	err := r.entries([]field{{"name", name}, {"env", func() error { return r.trimmed(&node.Env) }}},
		func() { nodes, node = append(nodes, node), Node{} })
	if err == nil && len(nodes) == 0 {
		err = errors.New(`no nodes; write one {"name": "HOST"} for each`)
	}
	return nodes, err
}

func notInHostName(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }

func parseJobs(text []byte) ([]Job, error) {
	var jobs []Job
	job, tasks := Job{Times: 1}, 0
	r := newEntryReader(text)
	command := func() error {
		err := r.trimmed(&job.Command)
		switch {
		case err != nil:
			return err
		case job.Command == "":
			return errors.New("is empty")
		case strings.ContainsRune(job.Command, '\u00a0'):
			return errors.New("has a non-breaking space, which does not part words; use a plain one")
		}
		return nil
	}
	err := r.entries([]field{
		{"command", command},
		{"args", func() error { return r.list(&job.Args) }},
		{"relative_path", func() error { return r.text(&job.RelativePath) }},
		{"env", func() error { return r.trimmed(&job.Env) }},
		{"n_submission", func() error { return r.count(&job.Times, maxTasks) }},
	}, func() { tasks, jobs, job = tasks+job.Times, append(jobs, job), Job{Times: 1} })
	switch {
	case err != nil:
		return nil, err
	case tasks == 0:
		return nil, errors.New(`no jobs; write one {"command": "..."} for each`)
	case tasks > maxTasks:
		return nil, fmt.Errorf("%d jobs, and one submission holds at most %d; split the file", tasks, maxTasks)
	}
	return jobs, nil
}
