package health

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"ringside/spec"
	"ringside/verdict"
)

// A GPU is reported as slowed down, and NVML as hung, after this many of their intervals.
const (
	slowedReadings = 12
	hungReadings   = 6
	// A link may be down for this many while it is trained again.
	linkReadings = 6
)

// xidDelay is how long the kernel's log may take to explain a memory error that NVML has counted.
const xidDelay = 2 * stormPause

// GPUInterval is how often [Monitor.ReadGPUs] is to be called.
func (m *Monitor) GPUInterval() time.Duration { return min(m.Interval, 5*time.Second) }

// gpuWatch is what NVML last said, and what has to be remembered from one reading to the next.
type gpuWatch struct {
	at       time.Time // zero while NVML is closed
	readings map[string]float64
	past     map[int]*gpuPast // by slot
	nvlink   growth
}

type gpuPast struct {
	slowed    int // readings in a row
	eccErrors int
	eccSince  time.Time // when the count became that
	ecc       []spec.Finding
	linksDown int            // readings in a row
	standing  []spec.Finding // what its state last showed by itself
}

// ReadGPUs asks NVML about each GPU, and reports what it finds. With a broken driver it may never return.
func (m *Monitor) ReadGPUs(read func(spec.Device) verdict.GPUState) {
	m.WakeGPUs()
	states := make([]verdict.GPUState, len(m.Devices))
	for slot, device := range m.Devices {
		states[slot] = read(device)
	}
	m.Found("gpus", m.judgeGPUs(states, time.Now()))
}

// WakeGPUs says that NVML is about to be called, and has to answer from now on.
func (m *Monitor) WakeGPUs() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.gpu.at.IsZero() {
		m.gpu.at = time.Now()
	}
}

// RestGPUs says that NVML is closed on purpose. The GPUs' findings stand until it is read again.
func (m *Monitor) RestGPUs() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gpu.at = time.Time{}
	m.gpu.readings = nil
}

func (m *Monitor) judgeGPUs(states []verdict.GPUState, now time.Time) (findings []spec.Finding) {
	links := m.compareLinks(states)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.gpu.at = now
	m.gpu.readings = map[string]float64{}
	for slot, state := range states {
		device := m.Devices[slot]
		for name, value := range state.Values {
			m.gpu.readings[fmt.Sprint(name, ":", device.Index)] = value
		}
		for _, finding := range m.compareWithPast(slot, state, links[slot], now) {
			finding.Slot = &slot
			findings = append(findings, finding)
		}
	}
	return findings
}

// compareWithPast returns a GPU's findings, given its earlier readings. The caller holds the lock.
func (m *Monitor) compareWithPast(slot int, state verdict.GPUState, links []spec.Finding, now time.Time) []spec.Finding {
	if m.gpu.past == nil {
		m.gpu.past = map[int]*gpuPast{}
	}
	if m.gpu.past[slot] == nil {
		// Faults that exist at the worker's start are reported without the usual delay. The kernel's log has been read by then.
		m.gpu.past[slot] = &gpuPast{eccErrors: int(state.Values[spec.TelemetryGPUECCErrors]), linksDown: linkReadings}
	}
	device := m.Devices[slot]
	past := m.gpu.past[slot]
	current := slices.Concat(verdict.GPUFindings(device, state), past.confirm(links))
	standing := past.keep(state, current)
	ecc := past.judgeECC(device, state, m.contained[busAddress(device.BusID)], now)
	findings := slices.Concat(standing, ecc)

	past.slowed++
	if !state.HardwareSlowdown {
		past.slowed = 0
	}
	if past.slowed >= slowedReadings {
		findings = append(findings, verdict.GPUFinding(device, spec.FindingGPUSlowdown, "is held back by its hardware, for heat or power",
			"Check its cooling and its power supply, and resume the node."))
	}
	if count, known := state.Values[spec.TelemetryGPUNVLinkErrors]; known && m.gpu.nvlink.rose(strconv.Itoa(slot), count) {
		findings = append(findings, verdict.GPUFinding(device, spec.FindingNVLinkErrors, "has rising NVLink error counters",
			"Run `ringside diagnose`, and `nvidia-smi nvlink -e` on the node."))
	}
	return findings
}

// confirm leaves out NVLinks that have not been down for long.
func (p *gpuPast) confirm(links []spec.Finding) []spec.Finding {
	isDown := func(f spec.Finding) bool { return f.Code == spec.FindingNVLinkDown }
	p.linksDown++
	if !slices.ContainsFunc(links, isDown) {
		p.linksDown = 0
	}
	if p.linksDown < linkReadings {
		return slices.DeleteFunc(links, isDown)
	}
	return links
}

// keep adds the earlier findings to those of a reading that failed, which cannot show that they have cleared.
func (p *gpuPast) keep(state verdict.GPUState, findings []spec.Finding) []spec.Finding {
	failed := state.Partial || len(state.Values) == 0
	for _, earlier := range p.standing {
		if failed && earlier.Code != spec.FindingUnreadable && !slices.ContainsFunc(findings, func(f spec.Finding) bool { return f.Code == earlier.Code }) {
			findings = append(findings, earlier)
		}
	}
	p.standing = findings
	return findings
}

// judgeECC counts uncorrectable errors as contained if the driver asks for no recovery or, where it is too old to say, if it logged Xid 94.
func (p *gpuPast) judgeECC(device spec.Device, state verdict.GPUState, loggedAsContained bool, now time.Time) []spec.Finding {
	value, known := state.Values[spec.TelemetryGPUECCErrors]
	if !known {
		return p.ecc
	}
	if count := int(value); count != p.eccErrors {
		p.eccErrors = count
		p.eccSince = now
	}
	contained := state.Recovery == verdict.RecoveryNone || state.Recovery == "" && loggedAsContained
	switch {
	case p.eccErrors == 0:
		p.ecc = nil
	case contained || now.Sub(p.eccSince) >= xidDelay:
		p.ecc = []spec.Finding{verdict.ECCFinding(device, p.eccErrors, contained)}
	}
	return p.ecc
}

// sampleGPUs never calls NVML, and leaves out what has grown stale.
func (m *Monitor) sampleGPUs(readings map[string]float64) []spec.Finding {
	m.mu.Lock()
	defer m.mu.Unlock()
	if limit := max(hungReadings*m.GPUInterval(), 2*time.Second); !m.gpu.at.IsZero() && time.Since(m.gpu.at) > limit {
		return []spec.Finding{{Code: spec.FindingNVMLHung, Detail: fmt.Sprintf("the NVIDIA driver has not answered for %v", spec.Duration(limit)),
			Advice: "If nvidia-smi hangs too, reboot the node. Then resume it."}}
	}
	maps.Copy(readings, m.gpu.readings)
	return nil
}

// CountGPUs compares the number of GPUs that the driver lists with that at the worker's last start.
func (m *Monitor) CountGPUs(count int) []spec.Finding {
	path := filepath.Join(m.DataDir, "gpu-count")
	text, _ := os.ReadFile(path) // there is none at the first start
	before, _ := strconv.Atoi(string(text))
	if count != before {
		_ = os.WriteFile(path, []byte(strconv.Itoa(count)), 0o600) // a full disk is a finding of its own
	}
	if count >= before {
		return nil
	}
	return []spec.Finding{{Code: spec.FindingGPUMissing, Detail: fmt.Sprintf("the driver lists %s, and listed %d before", spec.Count(count, "GPU"), before),
		Advice: "Look for the GPU in lspci and the kernel log. If it was removed on purpose, restart the worker and resume the node."}}
}
