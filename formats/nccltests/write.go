// Package nccltests reads and writes the output of nccl-tests, and reads that of Ascend's hccl_test.
package nccltests

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"ringside/spec"
)

// Labels of the comment lines that give what nccl-tests leaves to NCCL's INFO lines.
const (
	networkLabel   = "# Network: "
	gpuDirectLabel = "# GPUDirect RDMA: "
)

// Header is everything above the first row, laid out as nccl-tests does, so that
// its parsers read it. bench is nil when the sweep's settings are not known.
func Header(sweep spec.Sweep, bench *spec.Bench) string {
	var b strings.Builder
	if sweep.Collective != nil {
		fmt.Fprintf(&b, "# Collective test starting: %s_perf\n", *sweep.Collective)
	}
	if bench != nil {
		b.WriteString(settingsLine(bench))
	}
	if bench != nil && bench.Repeats > 1 {
		fmt.Fprintf(&b, "# Each time is the median of %d timings.\n", bench.Repeats)
	}
	switch transport := valueOr(sweep.Transport, ""); {
	case transport == spec.TransportHost:
		b.WriteString("# Transport: cpu. These are figures of the host transport, not of GPUs.\n")
	case transport == spec.TransportHCCL:
		b.WriteString("# Transport: hccl\n")
	case transport == transportRCCL:
		b.WriteString(strings.TrimSpace("# RCCL version "+valueOr(sweep.Library, "")) + "\n")
	case sweep.Library != nil:
		fmt.Fprintf(&b, "# NCCL version %s\n", *sweep.Library)
	}
	if sweep.Network != nil {
		b.WriteString(networkLabel + *sweep.Network + "\n")
	}
	if sweep.GPUDirect != nil {
		state := "off"
		if *sweep.GPUDirect {
			state = "on"
		}
		b.WriteString(gpuDirectLabel + state + "\n")
	}
	if len(sweep.Devices) > 0 {
		b.WriteString("#\n# Using devices\n")
	}
	for _, d := range sweep.Devices {
		bus := cmp.Or(d.BusID, "0x00")
		fmt.Fprintf(&b, "#  Rank %2d Group  0 Pid %6d on %10s device %2d [%s] %s\n", d.Rank, d.PID, d.Node, d.Device, bus, d.Name)
	}
	b.WriteString(`#
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
`)
	return b.String()
}

func settingsLine(b *spec.Bench) string {
	step := fmt.Sprintf("%d(bytes)", b.StepBytes)
	if b.Factor > 1 {
		step = fmt.Sprintf("%d(factor)", b.Factor)
	}
	validation := 0
	if valueOr(b.Check, true) {
		validation = 1
	}
	return fmt.Sprintf("# nThread 1 nGpus 1 minBytes %d maxBytes %d step: %s warmup iters: %d iters: %d agg iters: %d validation: %d graph: 0\n",
		b.MinBytes, b.MaxBytes, step, valueOr(b.Warmup, 0), b.Iters, b.AggIters, validation)
}

// Row is one line of the table.
func Row(row spec.SweepRow) string {
	return fmt.Sprintf("%12d  %12d  %8s  %6s  %6d%s%s\n", row.Size, row.Count,
		valueOr(row.Type, "N/A"), valueOr(row.RedOp, "none"), valueOr(row.Root, -1), half(row.OutOfPlace), half(row.InPlace))
}

func half(m *spec.Measurement) string {
	if m == nil {
		return fmt.Sprintf("  %7s  %6s  %6s  %5s", "N/A", "N/A", "N/A", "N/A")
	}
	decimals := 2
	switch {
	case m.TimeUS >= 10000:
		decimals = 0
	case m.TimeUS >= 100:
		decimals = 1
	}
	wrong := "N/A"
	if m.Wrong != nil {
		wrong = strconv.FormatInt(*m.Wrong, 10)
	}
	busbw := "N/A"
	if m.HasBusBW() {
		busbw = fmt.Sprintf("%.2f", m.BusBW)
	}
	return fmt.Sprintf("  %7.*f  %6.2f  %6s  %5s", decimals, m.TimeUS, m.AlgBW, busbw, wrong)
}

// Footer sums up the sweep's rows.
func Footer(sweep spec.Sweep) string {
	failed, verdict := 0, "OK"
	for _, row := range sweep.Rows {
		for _, m := range row.Measurements() {
			if valueOr(m.Wrong, 0) > 0 {
				failed++
				verdict = "FAILED"
			}
		}
	}
	footer := fmt.Sprintf("# Out of bounds values : %d %s\n", failed, verdict)
	if mean := sweep.MeanBusBW(); mean != nil {
		footer += fmt.Sprintf("# Avg bus bandwidth    : %.6g \n", *mean)
	}
	footer += "#\n"
	if sweep.Collective != nil {
		footer += fmt.Sprintf("# Collective test concluded: %s_perf\n", *sweep.Collective)
	}
	return footer
}

func valueOr[T any](p *T, otherwise T) T {
	if p == nil {
		return otherwise
	}
	return *p
}
