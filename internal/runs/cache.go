package runs

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/jobgpumonitor/jgm/internal/spool"
	"github.com/jobgpumonitor/jgm/internal/version"
)

// cacheVersion changes with the form of an entry.
const cacheVersion = 1

// cache holds the rows of ended jobs. It is only a cache: an entry counts while
// its files are as they were, and one that is missing or damaged is made anew.
//
// The file has a heading, and then a line for each job: its key, a tab and an
// entry in JSON, which is decoded only when that job is listed.
type cache struct {
	path, heading string
	canAsk        bool

	mu    sync.Mutex
	lines map[string][]byte
	// saved is the work that writing the file would save next time.
	saved int64
}

// entry is what a job's files said, and how they looked then.
type entry struct {
	Changed int64       `json:"changed"`
	Folders []folderLog `json:"folders"`
	// Unasked tells that the scheduler's word is missing and that none was at hand.
	Unasked bool  `json:"unasked,omitempty"`
	Rows    []Row `json:"rows"`

	bytes int64
	asked bool
}

type folderLog struct {
	Path    string `json:"path"`
	Changed int64  `json:"changed"`
	// Written is when a file was last written, and Sizes holds each file's size.
	Written int64            `json:"written"`
	Sizes   map[string]int64 `json:"sizes,omitempty"`
}

func (e *entry) stampRun(folders []string) {
	for _, dir := range folders {
		changed, _ := stamp(dir)
		if changed == 0 {
			continue
		}
		log := folderLog{Path: dir, Changed: changed, Sizes: map[string]int64{}}
		files, _ := spool.ListFiles(dir)
		for _, file := range files {
			// Every change that matters to an ended run comes with an event.
			if file.Signal == spool.Logs || len(files) == 1 {
				written, size := stamp(dir + "/" + file.Name())
				log.Written, log.Sizes[file.Name()] = max(log.Written, written), size
			}
		}
		if time.Since(time.Unix(0, log.Written)) > spool.MarkerLife {
			// Whoever writes to it now is a new writer, whose file changes the folder.
			log.Sizes = nil
		}
		e.Folders = append(e.Folders, log)
	}
}

func (s *Store) openCache() *cache {
	c := &cache{lines: map[string][]byte{}, canAsk: s.Scheduler != nil}
	if s.CacheDir == "" {
		return c
	}
	c.path = filepath.Join(s.CacheDir, fmt.Sprintf("ls-%.8x", sha256.Sum256(fmt.Append(nil, s.Dirs))))
	c.heading = fmt.Sprintf("jgm ls cache %d %s %v\n", cacheVersion, version.Version, s.Story.Thresholds)
	data, _ := os.ReadFile(c.path)
	if data, ok := bytes.CutPrefix(data, []byte(c.heading)); ok {
		for line := range bytes.Lines(data) {
			if key, text, ok := bytes.Cut(line, []byte("\t")); ok {
				c.lines[string(key)] = text
			}
		}
	}
	return c
}

func (c *cache) get(j *job, now time.Time) *entry {
	c.mu.Lock()
	text := c.lines[j.key()]
	c.mu.Unlock()
	var e entry
	if text == nil || json.Unmarshal(text, &e) != nil || e.Changed != j.changed || e.Unasked && c.canAsk {
		return nil
	}
	aged := false
	for i, folder := range e.Folders {
		if changed, _ := stamp(folder.Path); changed != folder.Changed {
			return nil
		}
		for name, was := range folder.Sizes {
			if _, size := stamp(folder.Path + "/" + name); size != was {
				return nil
			}
		}
		if folder.Sizes != nil && now.Sub(time.Unix(0, folder.Written)) > spool.MarkerLife {
			e.Folders[i].Sizes, aged = nil, true
		}
	}
	if aged {
		c.put(j, &e)
	}
	return &e
}

// Writing the file is worth it once it saves this many bytes of reading, where
// opening a job's files counts as jobCost.
const (
	worthSaving = 1 << 20
	jobCost     = 16 << 10
)

func (c *cache) put(j *job, e *entry) {
	if c.path == "" || len(e.Rows) == 0 {
		return
	}
	text, err := json.Marshal(e)
	if err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lines[j.key()] = append(text, '\n')
	c.saved += jobCost + e.bytes
	if e.asked {
		c.saved += worthSaving
	}
}

// save writes the file if that is worth it. When jobs are all there are, it forgets the others.
func (c *cache) save(jobs []*job, all bool) {
	if c.saved < worthSaving {
		return
	}
	data := []byte(c.heading)
	add := func(key string) {
		if text := c.lines[key]; bytes.HasSuffix(text, []byte("\n")) {
			data = append(append(append(data, key...), '\t'), text...)
		}
	}
	if all {
		for _, j := range jobs {
			add(j.key())
		}
	} else {
		for key := range c.lines {
			add(key)
		}
	}
	// A home that is full or read-only only makes the next listing slower.
	if os.MkdirAll(filepath.Dir(c.path), 0o700) == nil {
		_ = renameio.WriteFile(c.path, data, 0o600)
	}
}
