package health

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"ringside/internal/standin"
	"ringside/spec"
	"ringside/verdict"
)

func put(t *testing.T, path, text string, flag int) {
	t.Helper()
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|flag, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.WriteString(text); err != nil {
		t.Fatal(err)
	}
}

func wantCodes(t *testing.T, findings []spec.Finding, want ...string) {
	t.Helper()
	if !slices.EqualFunc(findings, want, func(f spec.Finding, code string) bool { return f.Code == code && f.Advice != "" }) {
		t.Fatalf("got %+v, want %v", findings, want)
	}
}

var twoGPUs = []spec.Device{{Index: 2, BusID: "00000000:3B:00.0"}, {Index: 3, BusID: "00000000:9A:00.0"}}

func TestXidsAreReadOnceAndOnlyForThisWorkersGPUs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kern.log")
	now := time.Now()
	put(t, path, "NVRM: Xid (PCI:0000:3b:00): 48, from before the worker\n", 0)
	l := (&Monitor{Devices: twoGPUs, HostGPUs: []string{"00000000:11:00.0"}, DataDir: t.TempDir()}).openKernelLog(path)
	defer l.close()
	put(t, path, strings.Repeat("\x00\xff", 40000)+"\nNVRM: Xid (PCI:0000:11:00): 79, another's\n4,9,5,-;NVRM: Xid (0000:9a:00): 7", os.O_APPEND)
	wantCodes(t, l.poll(now))
	put(t, path, "9, GPU has fallen off the bus.\r\n"+strings.Repeat("NVRM: Xid (PCI:0000:3b:00 GPU-I:05): 13, pid=1\n", 1000), os.O_APPEND)
	if found := l.poll(now); len(found) != 2 || *found[0].Slot != 1 || !strings.HasPrefix(found[0].Detail, "Xid 79 on GPU 3") {
		t.Fatalf("got %+v", found)
	}
	put(t, path, "NVRM: Xid (PCI:0000:3b:00): 94, after a rotation\n", os.O_TRUNC)
	wantCodes(t, l.poll(now), "xid-79", "xid-13", "xid-94")
	wantCodes(t, l.poll(now.Add(2*xidLife)))
	wantCodes(t, (&Monitor{Devices: twoGPUs, DataDir: t.TempDir()}).openKernelLog(path+".absent").poll(now), spec.FindingUnreadable)
}

func TestXidsThatCameWhileNoWorkerRanAreReadOnce(t *testing.T) {
	m := &Monitor{Devices: twoGPUs, DataDir: t.TempDir()}
	path := filepath.Join(m.DataDir, "kern.log")
	second := 0
	restartAfter := func(flag int, xids ...int) []spec.Finding {
		for _, xid := range xids {
			second++
			put(t, path, fmt.Sprintf("[%d.0] NVRM: Xid (PCI:0000:3b:00): %d, pid=1\n", second, xid), flag)
		}
		l := m.openKernelLog(path)
		defer l.close()
		return l.poll(time.Now())
	}
	wantCodes(t, restartAfter(os.O_APPEND, 48))
	first := restartAfter(os.O_APPEND, 79, 13)
	wantCodes(t, first, "xid-79", "xid-13")
	if again := restartAfter(os.O_APPEND); !slices.EqualFunc(again, first, spec.Finding.Same) {
		t.Errorf("%+v came back as %+v", first, again)
	}
	wantCodes(t, restartAfter(os.O_TRUNC, 94), "xid-79", "xid-13", "xid-94")
	path += ".other"
	wantCodes(t, restartAfter(os.O_APPEND, 64))
}

func TestAnUpgradeDoesNotReplayTheSXidsThatAnOldWorkerSkipped(t *testing.T) {
	m := &Monitor{Devices: twoGPUs, DataDir: t.TempDir()}
	path := filepath.Join(m.DataDir, "kern.log")
	const sxid = "nvidia-nvswitch2: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 37 LTSSM Fault Up\n"
	restart := func() []spec.Finding {
		l := m.openKernelLog(path)
		defer l.close()
		return l.poll(time.Now())
	}
	put(t, path, "[1.0] NVRM: Xid (PCI:0000:3b:00): 13, pid=1\n", os.O_APPEND)
	restart()
	saved, err := os.ReadFile(filepath.Join(m.DataDir, "kernel-log.json"))
	if err != nil {
		t.Fatal(err)
	}
	put(t, filepath.Join(m.DataDir, "kernel-log.json"), strings.Replace(string(saved), `,"switches":true`, "", 1), os.O_TRUNC)
	put(t, path, "[2.0] "+sxid, os.O_APPEND)
	wantCodes(t, restart())
	put(t, path, "[3.0] "+sxid, os.O_APPEND)
	wantCodes(t, restart(), "sxid-20034")
}

func TestOnlyAPortThatWasUpIsDown(t *testing.T) {
	m := &Monitor{Root: standin.NewHardware(t, 0, 0).Root, DataDir: t.TempDir()}
	set := func(name, text string) { put(t, m.Root+"/sys/class/infiniband/"+name, text+"\n", os.O_TRUNC) }
	set("mlx5_0/ports/1/state", "4: ACTIVE")
	set("mlx5_0/ports/1/counters/symbol_error", "7")
	set("mlx5_1/ports/1/state", "1: DOWN")
	set("mlx5_1/ports/1/counters/symbol_error", "N/A (no PMA)")
	readings := map[string]float64{}
	wantCodes(t, m.samplePorts(readings))
	if len(readings) != 3 || readings["port_errors:mlx5_0/1"] != 7 || readings["port_up:mlx5_0/1"] != 1 {
		t.Errorf("got %v", readings)
	}
	set("mlx5_0/ports/1/state", "1: DOWN")
	set("mlx5_0/ports/1/counters/link_downed", "1")
	wantCodes(t, m.samplePorts(map[string]float64{}), spec.FindingPortErrors, spec.FindingPortDown)
}

func TestPortsAreKnownByTheirPlaceAndGivenTimeAfterABoot(t *testing.T) {
	host := standin.NewHardware(t, 1, 1)
	data := t.TempDir()
	restart := func() []spec.Finding {
		return (&Monitor{Root: host.Root, DataDir: data}).samplePorts(map[string]float64{})
	}
	wantCodes(t, restart())

	host.SetPort(0, "2: INIT", "10 Gb/sec (4X SDR)")
	put(t, host.Root+"/proc/uptime", "41.50 300.12\n", os.O_TRUNC)
	wantCodes(t, restart())
	put(t, host.Root+"/proc/uptime", "241.50 900.12\n", os.O_TRUNC)
	wantCodes(t, restart(), spec.FindingPortDown)

	host.SetPort(0, "4: ACTIVE", "400 Gb/sec (4X NDR)")
	if err := os.Rename(host.Root+"/sys/class/infiniband/mlx5_0", host.Root+"/sys/class/infiniband/ibp12s0"); err != nil {
		t.Fatal(err)
	}
	wantCodes(t, restart())
	if err := os.RemoveAll(host.Root + "/sys/class/infiniband/ibp12s0"); err != nil {
		t.Fatal(err)
	}
	wantCodes(t, restart(), spec.FindingPortDown)
	if err := os.Remove(filepath.Join(data, baselineFile)); err != nil {
		t.Fatal(err)
	}
	wantCodes(t, restart())
}

func withECCErrors(count float64, recovery string) []verdict.GPUState {
	return []verdict.GPUState{{Values: map[string]float64{spec.TelemetryGPUECCErrors: count}, Recovery: recovery}}
}

func TestGPUFaultsAreFindingsAndSilenceIsNotHealth(t *testing.T) {
	m := &Monitor{Devices: twoGPUs[:1], DataDir: t.TempDir()}
	after := func(times int, state verdict.GPUState) (findings []spec.Finding) {
		for range times {
			findings = m.judgeGPUs([]verdict.GPUState{state}, time.Now())
		}
		return findings
	}
	hot := verdict.GPUState{HardwareSlowdown: true, Values: map[string]float64{spec.TelemetryGPUTemperature: 95}}
	wantCodes(t, after(slowedReadings-1, hot))
	wantCodes(t, after(1, hot), spec.FindingGPUSlowdown)
	wantCodes(t, after(1, verdict.GPUState{}), spec.FindingUnreadable)
	wantCodes(t, after(1, verdict.GPUState{Lost: true}), spec.CauseGPUFellOffBus)
	wantCodes(t, m.CountGPUs(8))
	wantCodes(t, m.CountGPUs(7), spec.FindingGPUMissing)
	wantCodes(t, m.CountGPUs(7))
}

func TestOnlyAMemoryErrorThatWasNotContainedDrains(t *testing.T) {
	m := &Monitor{Devices: twoGPUs[:1], DataDir: t.TempDir()}
	now := time.Now()
	wantCodes(t, m.judgeGPUs(withECCErrors(1, ""), now), spec.CauseGPUECC)
	wantCodes(t, m.judgeGPUs(withECCErrors(0, ""), now))
	wantCodes(t, m.judgeGPUs(withECCErrors(1, verdict.RecoveryNone), now), spec.FindingECCContained)
	wantCodes(t, m.judgeGPUs(withECCErrors(0, ""), now))

	// A driver that states no recovery action leaves it to the kernel's log, which may come a moment later.
	wantCodes(t, m.judgeGPUs(withECCErrors(1, ""), now))
	first := m.judgeGPUs(withECCErrors(1, ""), now.Add(xidDelay))
	wantCodes(t, first, spec.CauseGPUECC)
	m.judgeGPUs(withECCErrors(2, ""), now)
	if second := m.judgeGPUs(withECCErrors(2, ""), now.Add(xidDelay)); second[0].Same(first[0]) {
		t.Errorf("a second error is the same finding as the first: %+v", second)
	}
}

func TestLinksAreComparedWithSiblingsAndBaselines(t *testing.T) {
	m := &Monitor{Devices: []spec.Device{{BusID: "a"}, {Index: 1, BusID: "b"}, {Index: 2, BusID: "c"}}, Root: standin.NewHardware(t, 0, 0).Root, DataDir: t.TempDir()}
	after := func(times int, switched bool, nvlinks ...int) (findings []spec.Finding) {
		var states []verdict.GPUState
		for _, up := range nvlinks {
			states = append(states, verdict.GPUState{Values: map[string]float64{spec.TelemetryGPUUse: 0}, NVLinksUp: up, Switched: switched && up > 0, PCIeWidth: 8, PCIeMaxWidth: 16})
		}
		for range times {
			findings = m.judgeGPUs(states, time.Now())
		}
		return findings
	}
	wantCodes(t, after(linkReadings, false, 12, 12, 0))
	wantCodes(t, after(linkReadings-1, true, 12, 12, 0))
	wantCodes(t, after(1, true, 12, 12, 0), spec.FindingNVLinkDown)
	wantCodes(t, after(linkReadings, false, 12, 12, 8), spec.FindingNVLinkDown)
	wantCodes(t, after(linkReadings, false, 8, 8, 8), spec.FindingNVLinkDown, spec.FindingNVLinkDown)
}
