//go:build cgo

package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/jobgpumonitor/jgm/internal/gpu"
)

// gpmGap is the least time that NVML allows between two GPM samples.
const gpmGap = 100 * time.Millisecond

// slice is one MIG device of a card.
type slice struct {
	handle   nvml.Device
	identity gpu.Card
	instance int

	samples   [2]nvml.GpmSample // the older first; nil without GPM
	sampledAt time.Time
}

// findSlices lists the slices afresh, since an admin may cut the card anew.
func (d *device) findSlices() {
	mode, ok := get(d, "nvmlDeviceGetMigMode", func() (int, nvml.Return) {
		current, _, ret := d.handle.GetMigMode()
		return current, ret
	})
	if !ok {
		return
	}
	d.identity.MIG = mode == nvml.DEVICE_MIG_ENABLE
	var found []*slice
	count := 0
	if d.identity.MIG {
		count, _ = get(d, "nvmlDeviceGetMaxMigDeviceCount", d.handle.GetMaxMigDeviceCount)
	}
	for i := range count {
		// There are gaps, and a cgroup hides other jobs' slices.
		handle, ok := get(d, "nvmlDeviceGetMigDeviceHandleByIndex", with(d.handle.GetMigDeviceHandleByIndex, i))
		if !ok {
			continue
		}
		uuid, ok := get(d, "nvmlDeviceGetUUID", handle.GetUUID)
		if old := slices.IndexFunc(d.slices, func(s *slice) bool { return s.identity.UUID == uuid }); ok && old >= 0 {
			d.slices[old].handle = handle
			found = append(found, d.slices[old])
		} else if ok {
			found = append(found, d.newSlice(handle, uuid))
		}
	}
	if !d.lost {
		d.slices = found
	}
}

func (d *device) newSlice(handle nvml.Device, uuid string) *slice {
	s := &slice{handle: handle, identity: gpu.Card{UUID: uuid}}
	s.identity.Model, _ = get(d, "nvmlDeviceGetName", handle.GetName)
	instance, ok := get(d, "nvmlDeviceGetGpuInstanceId", handle.GetGpuInstanceId)
	if !ok {
		return s
	}
	compute, _ := get(d, "nvmlDeviceGetComputeInstanceId", handle.GetComputeInstanceId)
	s.instance, s.identity.Instance = instance, fmt.Sprintf("%d/%d", instance, compute)

	// A slice has no ordinary utilisation. From Hopper on, GPM gives one.
	support, ok := get(d, "nvmlGpmQueryDeviceSupport", d.handle.GpmQueryDeviceSupport)
	if ok && support.IsSupportedDevice != 0 && d.lib.has("nvmlGpmMigSampleGet") && d.lib.has("nvmlGpmMetricsGet") {
		older, okOlder := get(d, "nvmlGpmSampleAlloc", nvml.GpmSampleAlloc)
		newer, okNewer := get(d, "nvmlGpmSampleAlloc", nvml.GpmSampleAlloc)
		if okOlder && okNewer {
			s.samples = [2]nvml.GpmSample{older, newer}
		}
	}
	return s
}

func (d *device) readSlice(s *slice, card *gpu.Card, brief bool) {
	d.readMemory(s.handle, card)
	if !brief {
		card.Processes = d.readProcesses(s.handle)
	}
	if s.samples[0] == nil || time.Since(s.sampledAt) <= gpmGap || s.samples[1].MigGet(d.handle, s.instance) != nvml.SUCCESS {
		return
	}
	if !s.sampledAt.IsZero() {
		request := &nvml.GpmMetricsGetType{NumMetrics: 1, Sample1: s.samples[0], Sample2: s.samples[1]}
		metric := &request.Metrics[0]
		metric.MetricId = uint32(nvml.GPM_METRIC_GRAPHICS_UTIL)
		if nvml.GpmMetricsGet(request) == nvml.SUCCESS && nvml.Return(metric.NvmlReturn) == nvml.SUCCESS && metric.Value >= 0 {
			card.Utilization = new(min(math.Round(metric.Value*10)/1000, 1))
		}
	}
	s.samples[0], s.samples[1], s.sampledAt = s.samples[1], s.samples[0], time.Now()
}
