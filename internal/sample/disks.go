package sample

import (
	"slices"
	"time"

	"github.com/jobgpumonitor/jgm/internal/host"
	"github.com/jobgpumonitor/jgm/schema"
)

// disks samples free space. A mount that hangs keeps one goroutine, and is not
// asked again until it has answered.
type disks struct {
	dirs    []string
	pending chan []host.Disk
	tight   bool // one of them was nearly full
}

func (d *disks) sample(r *round, limit time.Duration) {
	if len(d.dirs) == 0 || !r.slow && !d.tight && d.pending == nil {
		return
	}
	if d.pending == nil {
		result := make(chan []host.Disk, 1)
		d.pending = result
		go func() { result <- host.Disks(d.dirs) }()
	} else if len(d.pending) == 0 {
		return
	}
	select {
	case found := <-d.pending:
		d.pending = nil
		d.tight = slices.ContainsFunc(found, func(disk host.Disk) bool { return disk.Free < min(disk.Size/10, 10<<30) })
		for _, disk := range found {
			path := labels(schema.Path.Of(disk.Path))
			r.out.add(&schema.MetricDiskFree, float64(disk.Free), path)
			r.out.add(&schema.MetricDiskSize, float64(disk.Size), path)
		}
	case <-time.After(limit):
	}
}
