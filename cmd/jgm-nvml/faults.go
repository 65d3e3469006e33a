//go:build cgo

package main

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/jobgpumonitor/jgm/internal/gpu"
)

// maxFaults bounds the Xids that are fetched at once, and that wait per card.
const maxFaults = 256

// faults collects Xid errors, which NVML delivers as events. Each card has a
// set of its own, since a card that fails can leave its set unusable.
type faults struct {
	supported bool
	poll      call

	mu      sync.Mutex
	sets    map[int]nvml.EventSet
	waiting map[int][]nvml.EventData
}

func newFaults(lib *library) *faults {
	return &faults{
		supported: lib.has("nvmlEventSetCreate") && lib.has("nvmlDeviceRegisterEvents") && lib.has("nvmlEventSetWait_v2", "nvmlEventSetWait"),
		sets:      map[int]nvml.EventSet{}, waiting: map[int][]nvml.EventData{},
	}
}

func (f *faults) watch(index int, handle nvml.Device) {
	if !f.supported {
		return
	}
	set, ret := nvml.EventSetCreate()
	if ret != nvml.SUCCESS || handle.RegisterEvents(nvml.EventTypeXidCriticalError, set) != nvml.SUCCESS {
		return // some cards have none
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sets[index] = set
}

func (f *faults) drain() {
	f.mu.Lock()
	sets := maps.Clone(f.sets)
	f.mu.Unlock()
	for index, set := range sets {
		for range maxFaults {
			event, ret := set.Wait(0)
			if ret != nvml.SUCCESS {
				break
			}
			f.mu.Lock()
			if len(f.waiting[index]) < maxFaults {
				f.waiting[index] = append(f.waiting[index], event)
			}
			f.mu.Unlock()
		}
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
