package health

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ringside/spec"
	"ringside/verdict"
)

// The ways in which a line of the kernel's log reaches us: /dev/kmsg, dmesg and syslog.
var logPrefixes = []string{"4,2281,171167621162,-;", "[171167.621162] ", "Dec 24 07:56:59 node-7 kernel: [171167.621162] "}

func readLine(t *testing.T, line string) []spec.Finding {
	t.Helper()
	m := &Monitor{Devices: twoGPUs, HostGPUs: []string{"00000000:11:00.0"}, DataDir: t.TempDir()}
	path := filepath.Join(m.DataDir, "kern.log")
	put(t, path, "", 0)
	l := m.openKernelLog(path)
	defer l.close()
	put(t, path, line+"\n", os.O_APPEND)
	return l.poll(time.Now())
}

func TestEachXidLeadsToWhatNVIDIAAdvises(t *testing.T) {
	const unknown, nvlink = "pid='<unknown>', name=<unknown>, ", " XC0 i0 Link 14 (0x025001c6 0x00000000 0x00000000 0x00000000 0x00000000 0x00000000)"
	const changed = "154, GPU recovery action changed from "
	for want, messages := range map[verdict.Action][]string{
		verdict.ActionFatal: {
			"46, pid=4242, name=python3, Ch 00000008",
			"48, " + unknown + "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer at partition 6, subpartition 0.",
			"62, " + unknown + "20262dd8 20262db6 20263010 2029a15e 2029a3f0 00000000 00000000 00000000",
			"64, pid=4242, Row Remapper Error: (0x00000004b8a9c640) - All reserved rows for bank are remapped",
			"74, " + unknown + "NVLink: fatal error detected on link 3(0x0, 0x0, 0x10000, 0x0, 0x0, 0x0, 0x0)",
			"79, " + unknown + "GPU has fallen off the bus.",
			"94, pid=7062, Contained: CE User Channel (0x9). RST: No, D-RST: Yes",
			"95, pid=7062, Uncontained: LTC TAG (0x2, 0x1). RST: Yes, D-RST: No",
			"109, pid=4242, name=pt_main_thread, Ch 00000008, errorString CTX SWITCH TIMEOUT, Info 0x58005",
			"110, " + unknown + "SEC_FAULT: _BAR_FIREWALL_ENGAGE",
			"119, pid=4242, name=python, Timeout after 45s of waiting for RPC response from GPU4 GSP! Expected function 76 (GSP_RM_CONTROL) (0x20801702 0x4).",
			"120, " + unknown + "GSP task exception: load access fault (cause:0x5) @ pc:0x568d1c8, task:1",
			"136, " + unknown + "NVLink: Link training failed for link 4(0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0)",
			"140, " + unknown + "An uncorrectable ECC error detected (possible firmware handling failure) DRAM:1, LTC:0, MMU:0, PCIE:0",
			"143, Error status 0x65 while polling for FSP boot complete, 0x13, 0x56, 0x0, 0x0, 0x2",
			"144, SAW_MVB Fatal" + nvlink, "145, RLW_REMAP Fatal  " + nvlink, "146, TLW_RX/TLW_RX_PIPE0 Fatal" + nvlink, "147, TREX Fatal" + nvlink,
			"148, NVLPW_CTRL/NVLPW Fatal" + nvlink, "149, NETIR_LINK_EVT Fatal" + nvlink, "150, MSE_WATCHDOG Fatal" + nvlink,
			"149, NETIR Fatal XC0 i0 Link -1 (0x000fe406 0x00000000 0x00000000 0x00000000 0x00000000 0x00000000)",
			changed + "0x4 (Drain and Reset) to 0x1 (GPU Reset Required)", changed + "0x0 (None) to 0x3 (Drain P2P)",
			"155, " + unknown + "NVLINK: SW Defined Error",
			"156, Retiring TPC 4 from GPC 2 with a spare from the same GPC.",
			"158, " + unknown + "timeout error waiting for NV_UFLUSH_FB_FLUSH = 0x1",
		},
		verdict.ActionDrain:   {changed + "0x0 (None) to 0x4 (Drain and Reset)", changed + "0x0 (None) to 0x5 (Recover IMEX Domain)"},
		verdict.ActionRestart: {"94, pid=7062, Contained: CE User Channel (0x9). RST: No, D-RST: No"},
		verdict.ActionNote: {
			"13, " + unknown + "Graphics SM Warp Exception on (GPC 7, TPC 7, SM 0): Illegal Instruction Parameter",
			"31, pid=4242, name=Fatal, Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted @ 0x7f_00000000.",
			"43, pid=4242, name=python3, Ch 00000008",
			"45, pid=4242, name=python3, Ch 00000001 caused by previous Xid 149",
			"63, pid=4242, Row Remapper: New row (0x00000004b8a9c640) marked for remapping, reset gpu to activate.",
			"92, " + unknown + "High single-bit ECC error rate",
			"137, " + unknown + "TLC RX interrupt hit on link 2: PRIV Error",
			"144, SAW_MVB Nonfatal" + nvlink, "145, RLW_RXPIPE Nonfatal" + nvlink, "146, TLW_CTRL Nonfatal" + nvlink, "147, TREX Nonfatal" + nvlink,
			"148, NVLPW_CTRL/NVLPW Nonfatal" + nvlink, "149, NETIR_LINK_EVT Nonfatal" + nvlink, "150, pid=4242, name=Fatal, MSE Nonfatal" + nvlink,
			changed + "0x1 (GPU Reset Required) to 0x0 (None)",
		},
	} {
		for _, message := range messages {
			number, _, _ := strings.Cut(message, ",")
			for _, prefix := range logPrefixes {
				found := readLine(t, prefix+"NVRM: Xid (PCI:0000:9a:00): "+message)
				wantCodes(t, found, "xid-"+number)
				if got := (verdict.Rules{}).For(found[0]); got != want {
					t.Errorf("Xid %s leads to %s, want %s", message, got, want)
				}
				if found[0].Slot == nil || *found[0].Slot != 1 || !strings.HasPrefix(found[0].Detail, "Xid "+number+" on GPU 3") {
					t.Errorf("Xid %s is %+v, want it on GPU 3 in slot 1", message, found[0])
				}
			}
		}
	}
}

func TestWhatConcernsTheWholeNodeNamesNoSlot(t *testing.T) {
	const nvswitch = "nvidia-nvswitch2: SXid (PCI:0000:07:00.0): "
	for line, want := range map[string]string{
		nvswitch + "20034, Fatal, Link 37 LTSSM Fault Up":                                    "sxid-20034 fatal",
		nvswitch + "10003, Fatal, unhandled interrupt in nvswitch_lib_service_interrupts(1)": "sxid-10003 fatal",
		nvswitch + "12028, Non-fatal, Link 32 egress non-posted PRIV error (First)":          "sxid-12028 note",
		nvswitch + "00079, Non-fatal, Link 57 Minion Link DLREQ interrupt":                   "sxid-79 note",
		nvswitch + "20034, Severity 1 Engine instance 60 Sub-engine instance 00":             "",
		nvswitch + "20034, Data {0x10000000, 0x10000000, 0x00000000}":                        "",

		"NVRM: Xid (PCI:0000:11:00): 154, GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)": "xid-154 fatal",
		"NVRM: Xid (PCI:0000:11:00): 79, GPU has fallen off the bus.":                                                "",
		"NVRM: Xid (PCI:0000:ee:00): 79, GPU has fallen off the bus.":                                                "xid-79 fatal",
	} {
		for _, prefix := range logPrefixes {
			got := ""
			for _, finding := range readLine(t, prefix+line) {
				got += fmt.Sprint(finding.Code, " ", verdict.Rules{}.For(finding))
				if finding.Slot != nil {
					t.Errorf("%q names slot %d", line, *finding.Slot)
				}
			}
			if got != want {
				t.Errorf("%q gives %q, want %q", line, got, want)
			}
		}
	}
}

func TestAnOperatorsRuleBeatsWhatTheLineSays(t *testing.T) {
	rules := verdict.Rules{}
	if err := rules.Add("sxid-20034=note"); err != nil {
		t.Fatal(err)
	}
	found := readLine(t, "nvidia-nvswitch2: SXid (PCI:0000:07:00.0): 20034, Fatal, Link 37 LTSSM Fault Up")
	if got := rules.For(found[0]); got != verdict.ActionNote {
		t.Errorf("got %s", got)
	}
}
