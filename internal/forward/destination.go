package forward

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/jobgpumonitor/jgm/internal/spool/follow"
	"github.com/jobgpumonitor/jgm/internal/spool/state"
	"github.com/jobgpumonitor/jgm/schema"
)

// leaseLife is short enough for Once to outwait the lease of a job that was killed.
const leaseLife = 16 * time.Second

// The holders of a run's lease: a job for as long as it runs, and anyone for one pass.
const (
	roleJob  = "job"
	rolePass = "pass"
)

// nameFile holds a destination's name, and marks it as one that runs are owed to.
const nameFile = "endpoint"

// Destination is one directory's cursors for one endpoint.
type Destination struct {
	// Name is the endpoint, without secrets.
	Name string
	root string
	dir  state.Dir
}

// In returns the endpoint's cursors in a directory.
func (e Endpoint) In(root string) Destination {
	return Destination{e.String(), root, state.In(root, "forward", e.id())}
}

// Destinations lists the endpoints that a directory has been shipped to, or was meant to be.
func Destinations(ctx context.Context, root string) ([]Destination, error) {
	top := state.In(root, "forward")
	entries, err := os.ReadDir(top.Path())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []Destination
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		name, err := top.Sub(entry.Name()).Get(ctx, nameFile)
		if err != nil {
			return nil, err
		}
		if name != nil {
			all = append(all, Destination{strings.TrimSpace(string(name)), root, top.Sub(entry.Name())})
		}
	}
	return all, nil
}

// Unshipped returns how many bytes of a run the endpoint has yet to get.
func (d Destination) Unshipped(ctx context.Context, run schema.RunID) (int64, error) {
	return follow.Unread(ctx, d.store(), d.root, run)
}

// Retire takes the endpoint off the list of Destinations. Its cursors stay.
func (d Destination) Retire(ctx context.Context) error { return d.dir.Delete(ctx, nameFile) }

// Rewind removes the cursors, so that everything is sent again.
func (d Destination) Rewind() error { return os.RemoveAll(d.dir.Path(follow.KindCursors)) }

func (d Destination) enlist(ctx context.Context) error {
	if name, err := d.dir.Get(ctx, nameFile); name != nil || err != nil {
		return err
	}
	return d.dir.Set(ctx, nameFile, []byte(d.Name+"\n"))
}

func (d Destination) store() follow.Store { return state.Store{Dir: d.dir} }

func (d Destination) lease(run schema.RunID) state.Lease {
	return state.Lease{Path: d.dir.Path("leases", state.RunName(run)), Life: leaseLife}
}
