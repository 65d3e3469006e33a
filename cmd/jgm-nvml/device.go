//go:build cgo

package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/jobgpumonitor/jgm/internal/gpu"
)

// device is one card.
type device struct {
	lib    *library
	faults *faults
	index  int

	call  call
	last  []gpu.Card // the card and its slices, as last reported
	fresh []gpu.Card // the result of call

	// Only the running call uses these.
	handle   nvml.Device
	identity gpu.Card
	slices   []*slice
	lost     bool
}

// get calls one of NVML's getters, if the driver has it.
func get[T any](d *device, symbol string, getter func() (T, nvml.Return)) (value T, ok bool) {
	if !d.lib.has(symbol, symbol+"_v2", symbol+"_v3") {
		return value, false
	}
	value, ret := getter()
	d.lost = d.lost || isLost(ret)
	return value, ret == nvml.SUCCESS
}

func isLost(ret nvml.Return) bool {
	return ret == nvml.ERROR_GPU_IS_LOST || ret == nvml.ERROR_RESET_REQUIRED
}

// figure calls a getter and converts its result to our unit.
func figure[T uint32 | uint64](d *device, symbol string, getter func() (T, nvml.Return), times, over float64) *float64 {
	if value, ok := get(d, symbol, getter); ok {
		return new(float64(value) * times / over)
	}
	return nil
}

// with binds a getter's argument.
func with[A, T any](getter func(A) (T, nvml.Return), arg A) func() (T, nvml.Return) {
	return func() (T, nvml.Return) { return getter(arg) }
}

func (d *device) read(q gpu.Query) []gpu.Card {
	d.lost = false
	if problem := d.identify(); problem != "" {
		return []gpu.Card{d.identity.Unread(problem)}
	}
	if !q.Brief {
		d.findSlices()
	}
	card := d.identity
	d.readLoad(&card)
	d.readMemory(d.handle, &card)
	if !q.Brief {
		d.readHealth(&card)
		card.Processes = d.readProcesses(d.handle)
	}
	if d.lost {
		card = card.Unread(gpu.Lost)
	}
	cards := []gpu.Card{card}
	for _, s := range d.slices {
		reading := s.identity
		if q.Wants(reading.UUID) && !d.lost {
			d.readSlice(s, &reading, q.Brief)
		}
		cards = append(cards, card.Slice(reading))
	}
	return cards
}

func (d *device) identify() gpu.Problem {
	if d.handle != nil {
		return ""
	}
	d.identity = gpu.Card{Vendor: gpu.NVIDIA, Index: d.index}
	handle, ret := nvml.DeviceGetHandleByIndex(d.index)
	if ret == nvml.SUCCESS {
		d.identity.UUID, ret = handle.GetUUID()
	}
	switch {
	case ret == nvml.ERROR_NO_PERMISSION:
		return gpu.Denied
	case isLost(ret), ret == nvml.ERROR_UNKNOWN: // newer drivers call a card that is off the bus an unknown error
		return gpu.Lost
	case ret != nvml.SUCCESS:
		return gpu.Silent
	}
	d.handle = handle
	d.identity.Model, _ = get(d, "nvmlDeviceGetName", handle.GetName)
	if pci, ok := get(d, "nvmlDeviceGetPciInfo", handle.GetPciInfo); ok {
		d.identity.BusID = fmt.Sprintf("%08X:%02X:%02X.0", pci.Domain, pci.Bus, pci.Device)
	}
	if minor, ok := get(d, "nvmlDeviceGetMinorNumber", handle.GetMinorNumber); ok {
		d.identity.Minor = &minor
	}
	d.faults.watch(d.index, handle)
	return ""
}

func (d *device) readLoad(card *gpu.Card) {
	h := d.handle
	if rates, ok := get(d, "nvmlDeviceGetUtilizationRates", h.GetUtilizationRates); ok && rates.Gpu <= 100 && rates.Memory <= 100 {
		card.Utilization, card.MemoryBusy = new(float64(rates.Gpu)/100), new(float64(rates.Memory)/100)
	}
	card.Power = figure(d, "nvmlDeviceGetPowerUsage", h.GetPowerUsage, 1, 1000)
	card.Energy = figure(d, "nvmlDeviceGetTotalEnergyConsumption", h.GetTotalEnergyConsumption, 1, 1000)
	reasons, ok := get(d, "nvmlDeviceGetCurrentClocksEventReasons", h.GetCurrentClocksEventReasons)
	if !ok {
		reasons, _ = get(d, "nvmlDeviceGetCurrentClocksThrottleReasons", h.GetCurrentClocksThrottleReasons) // drivers before 535 have only this
	}
	card.Throttle = gpu.Throttle(reasons)
}

func (d *device) readMemory(h nvml.Device, card *gpu.Card) {
	// Version 1 counts the driver's own reservation as used; nvidia-smi does not.
	if m, ok := get(d, "nvmlDeviceGetMemoryInfo_v2", h.GetMemoryInfo_v2); ok {
		card.MemoryUsed, card.MemoryTotal = new(int64(m.Used)), new(int64(m.Total))
	} else if d.lib.has("nvmlDeviceGetMemoryInfo") {
		if m, ok := get(d, "nvmlDeviceGetMemoryInfo", h.GetMemoryInfo); ok {
			card.MemoryUsed, card.MemoryTotal = new(int64(m.Used)), new(int64(m.Total))
		}
	}
}

func (d *device) readHealth(card *gpu.Card) {
	h := d.handle
	card.PowerLimit = figure(d, "nvmlDeviceGetEnforcedPowerLimit", h.GetEnforcedPowerLimit, 1, 1000)
	card.Temperature = figure(d, "nvmlDeviceGetTemperature", with(h.GetTemperature, nvml.TEMPERATURE_GPU), 1, 1) // its successor needs driver 560
	card.SMClock = figure(d, "nvmlDeviceGetClockInfo", with(h.GetClockInfo, nvml.CLOCK_SM), 1e6, 1)
	card.MemoryClock = figure(d, "nvmlDeviceGetClockInfo", with(h.GetClockInfo, nvml.CLOCK_MEM), 1e6, 1)
	ecc := func(kind nvml.MemoryErrorType) *int64 {
		if n, ok := get(d, "nvmlDeviceGetTotalEccErrors", func() (uint64, nvml.Return) { return h.GetTotalEccErrors(kind, nvml.VOLATILE_ECC) }); ok {
			return new(int64(n))
		}
		return nil
	}
	card.ECCCorrected, card.ECCUncorrected = ecc(nvml.MEMORY_ERROR_TYPE_CORRECTED), ecc(nvml.MEMORY_ERROR_TYPE_UNCORRECTED)
}

func (d *device) readProcesses(h nvml.Device) []gpu.Process {
	compute, _ := get(d, "nvmlDeviceGetComputeRunningProcesses", h.GetComputeRunningProcesses)
	graphics, _ := get(d, "nvmlDeviceGetGraphicsRunningProcesses", h.GetGraphicsRunningProcesses)
	// The clients of an MPS server have a list of their own.
	clients, _ := get(d, "nvmlDeviceGetMPSComputeRunningProcesses", h.GetMPSComputeRunningProcesses)
	var processes []gpu.Process
	for _, info := range slices.Concat(compute, graphics, clients) {
		p := gpu.Process{PID: int(info.Pid)}
		if info.UsedGpuMemory <= math.MaxInt64 { // all ones means not available
			p.Memory = new(int64(info.UsedGpuMemory))
		}
		if !slices.ContainsFunc(processes, func(seen gpu.Process) bool { return seen.PID == p.PID }) {
			processes = append(processes, p)
		}
	}
	return processes
}
