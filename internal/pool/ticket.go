package pool

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/jobgpumonitor/jgm/schema"
)

// Each offer of a job to a node has a ticket: a file there that can be created
// only once. The job starts only if its supervisor creates the ticket. A caller
// that never heard back settles the matter by creating it, as void. Whichever
// comes first stands, however late the other arrives.

// State is where a job stands.
type State string

// The states of a job.
const (
	Waiting State = "waiting"
	// Starting means offered to a node that has not said whether it took the job.
	Starting  State = "starting"
	Running   State = "running"
	Completed State = "completed"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	// Lost means that the job's supervisor vanished, as in a reboot.
	Lost State = "lost"
)

// Ended reports whether the state is final.
func (s State) Ended() bool { return s != Waiting && s != Starting && s != Running }

// Progress is what a node knows of a job.
type Progress struct {
	State    State     `json:"state"`
	Start    time.Time `json:"start_time,omitzero"`
	End      time.Time `json:"end_time,omitzero"`
	ExitCode *int      `json:"exit_code,omitempty"`
	Signal   string    `json:"signal,omitempty"`
	Error    string    `json:"error,omitempty"`
	// Output is the file on the node that has the job's stdout and stderr.
	Output string `json:"output,omitempty"`
	// NodeJgm is set when the node does not share the caller's jgm directory. It
	// is the jgm that can show the job there.
	NodeJgm string `json:"node_jgm,omitempty"`
}

type ticket struct {
	Progress
	Job  string `json:"job,omitempty"`
	UUID string `json:"uuid,omitempty"`
	Slot int    `json:"slot"`
}

// nodeFile returns the path of a file that a node keeps for the pool. It does
// not follow JGM_DIR, which may differ from one login to the next.
func nodeFile(name string) string {
	return filepath.Join(os.Getenv("HOME"), ".jobgpumonitor", "pool", "node", schema.Escape(name))
}

// lookUp says what became of an offer. With settle, one that has not arrived
// is refused for good.
func lookUp(name string, settle bool) (Progress, error) {
	t, err := load[ticket](nodeFile(name))
	if errors.Is(err, fs.ErrNotExist) {
		if !settle {
			return Progress{State: Starting}, nil
		}
		if err := storeOnce(nodeFile(name), ticket{Progress: Progress{State: Waiting}}); err != nil && !errors.Is(err, fs.ErrExist) {
			return Progress{}, err
		}
		t, err = load[ticket](nodeFile(name))
	}
	if err != nil || t.State != Running {
		return t.Progress, err
	}
	// The end is stored before the card is released, so look in the other order.
	c, _, held := visit(t.UUID, t.Slot, nil)
	end, err := load[Progress](nodeFile(name + ".end"))
	if !errors.Is(err, fs.ErrNotExist) {
		return end, err
	}
	if !held || c.Job != t.Job && c.Job != "" {
		t.State, t.End = Lost, time.Now()
	}
	return t.Progress, nil
}

// stop tells the supervisor of a running job to end it.
func stop(name string, order stopOrder) {
	if t, err := load[ticket](nodeFile(name)); err == nil && t.State == Running {
		visit(t.UUID, t.Slot, func(c claim, holder io.Writer) {
			if c.Job == t.Job {
				_ = json.NewEncoder(holder).Encode(order) // the caller repeats it while the job runs
			}
		})
	}
}
