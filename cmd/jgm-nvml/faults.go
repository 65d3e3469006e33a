//go:build cgo

package main

import (
	"fmt"
	"math"
	"strings"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/jobgpumonitor/jgm/internal/gpu"
)

// maxFaults bounds the Xids that are fetched at once, and that wait per card.
const maxFaults = 256

// faults collects Xid errors, which NVML delivers as events.
type faults struct {
	set  nvml.EventSet // nil when the driver has no events
	poll call

	mu      sync.Mutex
	indices map[nvml.Device]int
	waiting map[int][]nvml.EventData
}

func newFaults(lib *library) *faults {
	f := &faults{indices: map[nvml.Device]int{}, waiting: map[int][]nvml.EventData{}}
	if lib.has("nvmlEventSetCreate") && lib.has("nvmlDeviceRegisterEvents") && lib.has("nvmlEventSetWait_v2", "nvmlEventSetWait") {
		if set, ret := nvml.EventSetCreate(); ret == nvml.SUCCESS {
			f.set = set
		}
	}
	return f
}

func (f *faults) watch(index int, handle nvml.Device) {
	if f.set == nil {
		return
	}
	f.mu.Lock()
	f.indices[handle] = index
	f.mu.Unlock()
	_ = handle.RegisterEvents(nvml.EventTypeXidCriticalError, f.set) // some cards have none
}

func (f *faults) drain() {
	for i := 0; f.set != nil && i < maxFaults; i++ {
		event, ret := f.set.Wait(0)
		if ret != nvml.SUCCESS {
			return
		}
		f.mu.Lock()
		if index, ok := f.indices[event.Device]; ok && len(f.waiting[index]) < maxFaults {
			f.waiting[index] = append(f.waiting[index], event)
		}
		f.mu.Unlock()
	}
}

// attach hands a card's waiting Xids to the card, and to the slice that each
// names or else to all its slices.
func (f *faults) attach(index int, cards []gpu.Card) []gpu.Card {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, event := range f.waiting[index] {
		for i, card := range cards {
			if card.Parent == "" || event.GpuInstanceId == math.MaxUint32 || strings.HasPrefix(card.Instance, fmt.Sprint(event.GpuInstanceId, "/")) {
				cards[i].Xids = append(card.Xids, int(event.EventData))
			}
		}
	}
	delete(f.waiting, index)
	return cards
}
