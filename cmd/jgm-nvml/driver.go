//go:build cgo

package main

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/jobgpumonitor/jgm/internal/gpu"
)

// library knows which functions the driver has. Calling one that it lacks
// would end the process.
type library struct {
	dl    *dl.DynamicLibrary
	known sync.Map
}

// has reports whether any of the functions exists.
func (l *library) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		found, ok := l.known.Load(name)
		if !ok {
			found = l.dl.Lookup(name) == nil
			l.known.Store(name, found)
		}
		return found.(bool)
	})
}

type driver struct {
	devices []*device
	faults  *faults
}

func openDriver() (*driver, error) {
	lib := &library{dl: dl.New("libnvidia-ml.so.1", dl.RTLD_LAZY|dl.RTLD_GLOBAL)}
	if lib.dl.Open() != nil {
		return nil, errors.New("LIBRARY_NOT_FOUND: cannot load libnvidia-ml.so.1")
	}
	for _, name := range []string{"nvmlInit", "nvmlDeviceGetCount", "nvmlDeviceGetHandleByIndex", "nvmlDeviceGetUUID"} {
		if !lib.has(name+"_v2", name) {
			return nil, errors.New("libnvidia-ml.so.1 lacks " + name)
		}
	}
	count, ret := 0, nvml.Init()
	if ret == nvml.SUCCESS {
		count, ret = nvml.DeviceGetCount()
	}
	if ret != nvml.SUCCESS {
		if !lib.has("nvmlErrorString") {
			return nil, errors.New("the driver refuses")
		}
		return nil, ret
	}
	d := &driver{faults: newFaults(lib)}
	for index := range count {
		d.devices = append(d.devices, &device{
			lib: lib, faults: d.faults, index: index,
			last: []gpu.Card{{Vendor: gpu.NVIDIA, Index: index}},
		})
	}
	return d, nil
}

// read asks the cards one after another, which is cheapest, but moves on from
// one that is slow. A card that still holds an earlier call is not asked again.
func (d *driver) read(q gpu.Query) []gpu.Card {
	patience := cmp.Or(q.Patience, time.Second)
	deadline := time.Now().Add(patience)
	step := patience / time.Duration(2*len(d.devices)+2)

	d.faults.poll.start(d.faults.drain)
	d.faults.poll.wait(step)
	var wanted, asked []*device
	for _, dev := range d.devices {
		if !slices.ContainsFunc(dev.last, func(c gpu.Card) bool { return c.UUID == "" || q.Wants(c.UUID) }) {
			continue
		}
		wanted = append(wanted, dev)
		if dev.call.start(func() { dev.fresh = dev.read(q) }) {
			asked = append(asked, dev)
			dev.call.wait(step)
		}
	}
	var cards []gpu.Card
	for _, dev := range wanted {
		if slices.Contains(asked, dev) && dev.call.wait(time.Until(deadline)) {
			dev.last = dev.fresh
			cards = append(cards, d.faults.attach(dev.index, dev.fresh)...)
			continue
		}
		silent := make([]gpu.Card, len(dev.last))
		for i, card := range dev.last {
			silent[i] = card.Unread(gpu.Silent)
		}
		cards = append(cards, d.faults.attach(dev.index, silent)...)
	}
	return cards
}

// call runs work that may never return, one piece at a time.
type call struct{ done chan struct{} }

// start reports whether the work was started, as the last piece had ended.
func (c *call) start(work func()) bool {
	if c.done != nil && !c.wait(0) {
		return false
	}
	done := make(chan struct{})
	c.done = done
	go func() {
		defer close(done)
		work()
	}()
	return true
}

// wait reports whether the work has ended within the limit.
func (c *call) wait(limit time.Duration) bool {
	select {
	case <-c.done:
		return true
	default:
	}
	if limit <= 0 {
		return false
	}
	select {
	case <-c.done:
		return true
	case <-time.After(limit):
		return false
	}
}
