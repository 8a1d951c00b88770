package diagnose

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"ringside/spec"
	"ringside/verdict/diagnosis"
)

// describeOrder is a line of progress.
func describeOrder(o diagnosis.Order, soak spec.Duration) string {
	pairs := len(o.Pairs)
	for _, round := range o.RailRounds {
		pairs += len(round.Pairs)
	}
	switch o.Test {
	case diagnosis.TestCopies:
		return "copies between each node's GPUs and its host"
	case diagnosis.TestDevices:
		return "each GPU's arithmetic, tensor cores and memory"
	case diagnosis.TestNode:
		return "an all-reduce within each node"
	case diagnosis.TestSoak:
		return fmt.Sprint("a soak of ", soak)
	case diagnosis.TestNVLink:
		return spec.Count(pairs, "pair") + " over NVLink"
	case diagnosis.TestNetwork:
		return spec.Count(pairs, "pair") + " over the network"
	case diagnosis.TestRails:
		return spec.Count(pairs, "pair") + " over one rail each"
	}
	if pairs == 0 {
		return "each device's arithmetic"
	}
	return "each device's arithmetic, and " + spec.Count(pairs, "pair")
}

// printResult shows each node, what pairs were judged against, and the notes.
func printResult(log io.Writer, d spec.Diagnosis, transport string) {
	w := tabwriter.NewWriter(log, 0, 0, 2, ' ', 0)
	printNodes(w, d)
	if slices.ContainsFunc(d.Nodes, func(n spec.NodeVerdict) bool { return n.GPUs != nil }) {
		printGPUs(w, d.Nodes)
	}
	if len(d.Baselines) == 1 {
		fmt.Fprintf(w, "A typical pair's bus bandwidth is %.3g GB/s, over the %s transport.\n", d.TypicalBusBW, transport)
	} else if len(d.Baselines) > 1 {
		fmt.Fprintf(w, "PATH\tTIER\tTYPICAL GB/s, over %s\n", transport)
		for _, baseline := range d.Baselines {
			fmt.Fprintf(w, "%s\t%s\t%.3g\n", baseline.Path, baseline.Tier, baseline.BusBW)
		}
		fmt.Fprintln(w)
	}
	for _, note := range d.Notes {
		fmt.Fprintln(w, note)
	}
	for _, node := range d.Nodes {
		if node.Verdict != spec.VerdictPassed {
			fmt.Fprintf(w, "%s is %s\n", node.Name, diagnosis.Describe(node))
		}
		for _, note := range node.Notes {
			fmt.Fprintf(w, "%s: %s\n", node.Name, note)
		}
	}
	_ = w.Flush() // the event has the result
}

// printNodes prints each node's verdict, with the bandwidth matrix if it fits a terminal.
func printNodes(w io.Writer, d spec.Diagnosis) {
	const widest = 12
	cells := map[diagnosis.Pair]string{}
	for _, pair := range d.Pairs {
		text := fmt.Sprintf("%.3g", pair.BusBW)
		if pair.Verdict == spec.VerdictSlow {
			text += " slow"
		} else if pair.Verdict != spec.VerdictPassed {
			text = string(pair.Verdict)
		}
		cells[diagnosis.Pair{pair.A, pair.B}] = text
	}
	columns := d.Nodes
	if len(columns) > widest || len(columns) == 1 {
		columns = nil
	}
	fmt.Fprint(w, "\nNODE\tVERDICT\tGFLOPS")
	for _, column := range columns {
		fmt.Fprint(w, "\t", column.Name)
	}
	for a, node := range d.Nodes {
		fmt.Fprintf(w, "\n%s\t%s\t%.0f", node.Name, node.Verdict, node.GFLOPS)
		for b := range columns {
			fmt.Fprint(w, "\t", cmp.Or(cells[diagnosis.Pair{min(a, b), max(a, b)}], "-"))
		}
	}
	fmt.Fprint(w, "\n\n")
}

func printGPUs(w io.Writer, nodes []spec.NodeVerdict) {
	fmt.Fprintln(w, "WORST GPU OF\tTENSOR TFLOPS\tTESTED GiB\tHOST GB/s\tPEER GB/s\tSOAK °C")
	for _, node := range nodes {
		f := cmp.Or(node.GPUs, &spec.GPUFigures{})
		fmt.Fprint(w, node.Name)
		for _, figure := range []float64{f.TensorTFLOPS, float64(f.MemoryBytes) / (1 << 30), f.HostGBps, f.PeerGBps, f.Celsius} {
			switch {
			case figure == 0:
				fmt.Fprint(w, "\t-")
			case figure >= 100:
				fmt.Fprintf(w, "\t%.0f", figure)
			default:
				fmt.Fprintf(w, "\t%.3g", figure)
			}
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w)
}
