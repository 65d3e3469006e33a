package pool

import (
	_ "embed" // launch.sh
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/jobgpumonitor/jgm/internal/gpu"
)

//go:embed launch.sh
var launchScript string

// offer asks a node to run one job on one card.
type offer struct {
	Ticket     string `json:"ticket"`
	Submission string `json:"submission"`
	ID         string `json:"id"`
	// Job has the environment that applies, its own or the node's.
	Job     Job  `json:"job"`
	NodeID  int  `json:"node_id"`
	Card    Card `json:"card"`
	Isolate bool `json:"isolate,omitempty"`
	// Dir is the caller's jgm directory.
	Dir string `json:"dir"`
}

// sharedDir returns where this node sees the caller's jgm directory, if it does.
// The submission's own file is the proof.
func (o offer) sharedDir() (string, bool) {
	for _, dir := range []string{o.Dir, filepath.Join(os.Getenv("HOME"), ".jobgpumonitor")} {
		if _, err := os.Stat(submissionFile(dir, o.Submission)); err == nil {
			return dir, true
		}
	}
	return "", false
}

// launch returns the arguments with which bash starts the job under jgm.
func (o offer) launch(jgm string) []string {
	vars := []string{
		fmt.Sprintf("QG_NODE_ID=%d", o.NodeID),
		fmt.Sprintf("QG_GPU_ID=%d", o.Card.Index),
		fmt.Sprintf("QG_LOG_PATH=node%d_gpu%d.log.txt", o.NodeID, o.Card.Index),
		"CUDA_DEVICE_ORDER=PCI_BUS_ID",
		gpu.OwnVariable + "=" + o.Card.UUID,
		"JGM_JOB_ID=" + o.ID,
		// Below sshd, a first-level `bash -c` reads ~/.bashrc again, which may undo these.
		"SHLVL=2",
	}
	if o.Isolate {
		vars = append(vars, fmt.Sprintf("CUDA_VISIBLE_DEVICES=%d", o.Card.Index))
	}
	if dir, ok := o.sharedDir(); ok {
		vars = append(vars, "JGM_DIR="+dir)
	}
	return slices.Concat(
		[]string{"-c", launchScript, "jgm", o.Job.dir(os.Getenv("HOME")), o.Job.Env, fmt.Sprint(len(vars) + 5)},
		vars, []string{jgm, "run", "--name", o.Job.name(), "--"}, o.Job.argv())
}

func (j Job) dir(home string) string {
	path := j.RelativePath
	for _, prefix := range []string{"~", "$HOME", "${HOME}"} {
		if rest, ok := strings.CutPrefix(path+"/", prefix+"/"); ok {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(home, path)
}

// argv returns what is run. The command is shell text, as in "bash run.sh" or
// "make && ./train", while the arguments never meet a shell's parser.
func (j Job) argv() []string {
	words := strings.FieldsFunc(j.Command, func(r rune) bool { return r == ' ' })
	plain := func(word string) bool { return shellescape.Quote(word) == word }
	switch {
	case !strings.Contains(words[0], "=") && !slices.ContainsFunc(words, func(w string) bool { return !plain(w) }) &&
		!slices.Contains([]string{"exec", "time", "source", "."}, words[0]):
		return slices.Concat(words, j.Args)
	case len(j.Args) == 0:
		return []string{"bash", "-c", j.Command}
	}
	return slices.Concat([]string{"bash", "-c", j.Command + ` "$@"`, "bash"}, j.Args)
}

// name returns the job's name in jgm ls: the script if an interpreter runs one.
func (j Job) name() string {
	words := slices.Concat(strings.Fields(j.Command), j.Args)
	for _, word := range words {
		if slices.Contains([]string{".py", ".sh", ".R", ".jl"}, filepath.Ext(word)) && !strings.ContainsAny(word, "= ") {
			return filepath.Base(word)
		}
	}
	for _, word := range words {
		if !strings.Contains(word, "=") {
			return filepath.Base(word)
		}
	}
	return "job"
}

// String returns the job as one would type it.
func (j Job) String() string {
	return strings.TrimSpace(j.Command + " " + shellescape.QuoteCommand(j.Args))
}
