package follow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/schema"
)

const stateVersion = 1

// state is what the store holds of a run.
type state struct {
	Version int `json:"version"`
	// Retired tells that the run was over, and read to its end.
	Retired bool               `json:"retired,omitempty"`
	Files   map[string]*cursor `json:"files,omitempty"`
	// Whole stands in the store for those of a retired run's Files that ended in
	// a line: size, time, the check's length and sum, and phase. It halves a
	// database that grows with history and is mapped into memory.
	Whole map[string][5]int64 `json:"whole,omitempty"`
}

func whole(n [5]int64) *cursor {
	return &cursor{Offset: n[0], Size: n[0], Modified: n[1], Check: check{At: n[0] - n[2], Length: int(n[2]), Sum: uint32(n[3])}, Phase: phase(n[4])}
}

func (s state) encode() []byte {
	if files := s.Files; s.Retired {
		s.Files, s.Whole = map[string]*cursor{}, map[string][5]int64{}
		for name, c := range files {
			if n := [5]int64{c.Size, c.Modified, int64(c.Check.Length), int64(c.Check.Sum), int64(c.Phase)}; reflect.DeepEqual(c, whole(n)) {
				s.Whole[name] = n
			} else {
				s.Files[name] = c
			}
		}
	}
	value, _ := json.Marshal(s) // Only numbers and strings.
	return value
}

// cursor is how far one file has been read.
type cursor struct {
	// Offset follows a whole line, unless Skipping: then it is inside one that is too long.
	Offset   int64 `json:"offset"`
	Skipping bool  `json:"skipping,omitempty"`
	// Size and Modified are the file's when it was last read to its end.
	Size     int64 `json:"size"`
	Modified int64 `json:"modified"`
	// Check tells the file from one that replaces it. Inode numbers cannot:
	// they are reused, and change when a directory is restored.
	Check check  `json:"check,omitzero"`
	Holes []hole `json:"holes,omitempty"`
	// Phase is what the file has said of its writer's life.
	Phase phase `json:"phase,omitempty"`
}

// check is the CRC-32 of the end of the last line that was read.
type check struct {
	At     int64  `json:"at"`
	Length int    `json:"length"`
	Sum    uint32 `json:"sum"`
}

const maxCheck = 4096

// hole is a stretch before Offset that is still owed, as it read as NUL bytes.
// NFS shows those when a later page reaches the server before an earlier one.
type hole struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// NUL is where the first such byte was.
	NUL int64 `json:"nul"`
}

const maxHoles = 64

type phase int

const (
	phaseUnknown phase = iota
	phaseStarted
	phaseEnded
)

func decodeState(value []byte) (state, error) {
	fresh := state{Version: stateVersion, Files: map[string]*cursor{}}
	if value == nil {
		return fresh, nil
	}
	var s state
	if err := json.Unmarshal(value, &s); err != nil {
		return fresh, err
	}
	if s.Version != stateVersion {
		return fresh, fmt.Errorf("their version is %d, not %d", s.Version, stateVersion)
	}
	if s.Files == nil {
		s.Files = map[string]*cursor{}
	}
	for name, n := range s.Whole {
		s.Files[name] = whole(n)
	}
	for _, c := range s.Files {
		if c == nil || !c.valid() {
			return fresh, errors.New("an offset is out of range")
		}
	}
	s.Whole = nil
	return s, nil
}

func (c *cursor) valid() bool {
	astray := func(h hole) bool { return h.From < 0 || h.NUL < h.From || h.To <= h.NUL || h.To > c.Offset }
	return c.Offset >= 0 && c.Check.At >= 0 && c.Check.At <= c.Offset &&
		c.Check.Length >= 0 && c.Check.Length <= maxCheck && !slices.ContainsFunc(c.Holes, astray)
}

// Unread returns how many bytes of a run's files the sink that goes with store
// has yet to get. A line that its writer never finished is not counted once a
// follower has seen it.
func Unread(ctx context.Context, store Store, dir string, id schema.RunID) (int64, error) {
	value, err := store.Get(ctx, Key{Kind: KindCursors, Dir: dir, Run: id})
	if err != nil {
		return 0, err
	}
	s, _ := decodeState(value) // Behind damaged cursors, all is unread.
	entries, err := os.ReadDir(filepath.Join(dir, spool.RunsDir, id.String()))
	if err != nil {
		return 0, err
	}
	var unread int64
	for _, entry := range entries {
		if _, ok := spool.ParseFile(entry.Name()); !ok || !entry.Type().IsRegular() {
			continue
		}
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return 0, err
		}
		switch c := s.Files[entry.Name()]; {
		case c == nil || info.Size() < c.Offset:
			unread += info.Size()
		case info.Size() != c.Size:
			unread += info.Size() - c.Offset
		}
	}
	return unread, nil
}
