package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"ringside/rank/collective"
	"ringside/spec"
	"ringside/verdict/diagnosis"
	"ringside/wire"
)

// lead gives the orders, and reports the result.
func (p *plan) lead(ctx context.Context) error {
	names, err := p.rollCall(ctx)
	if err != nil {
		return err
	}
	inquiry := diagnosis.New(names, p.Job.Spec.Diagnose.Thorough)
	silent := map[int]bool{} // ranks that are not waited for again
	for number := 0; ; number++ {
		round, more := inquiry.Next()
		if !more {
			result := inquiry.Result()
			p.print(result)
			return cmp.Or(p.emit(result), p.put(ctx, orderKey(number), order{Over: true}))
		}
		fmt.Fprintf(p.Log, "round %d: %s\n", number+1, spec.Count(len(round.Pairs), "pair"))
		if err := p.put(ctx, orderKey(number), order{Round: round}); err != nil {
			return err
		}
		answers, err := p.gather(ctx, reportKeys(number), silent, p.roundTime())
		if err != nil {
			return err
		}
		p.record(inquiry, round, func(rank int) (r report) {
			if json.Unmarshal(answers[reportKeys(number)+strconv.Itoa(rank)], &r) != nil {
				silent[rank] = true
				r.Pair.Fault = diagnosis.Fault{Verdict: spec.VerdictDead, Detail: fmt.Sprintf("rank %d did not finish a round in %v", rank, spec.Duration(p.roundTime()))}
				r.Computation.Fault = r.Pair.Fault
			}
			return r
		})
	}
}

// gather has the key of every rank that is not excused or, after the time limit, those that there are.
func (p *plan) gather(ctx context.Context, prefix string, excused map[int]bool, limit time.Duration) (map[string][]byte, error) {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for count := p.Job.Spec.Ranks() - len(excused); ; {
		found, err := p.Rendezvous.Await(bounded, prefix, count)
		if err != nil && bounded.Err() != nil && ctx.Err() == nil {
			return p.Rendezvous.Await(ctx, prefix, 0)
		}
		count = p.Job.Spec.Ranks()
		for rank := range excused {
			if found[prefix+strconv.Itoa(rank)] == nil { // one that has woken up does not stand in for another
				count--
			}
		}
		if err != nil || len(found) >= count {
			return found, err
		}
	}
}

// rollCall has the nodes' names, once all their ranks have come.
func (p *plan) rollCall(ctx context.Context) (names []string, err error) {
	timeout := p.Job.Spec.Comm.Timeout
	found, err := p.gather(ctx, namesKeys, nil, time.Duration(timeout))
	var missing []int
	for _, ranks := range p.members {
		names = append(names, string(found[namesKeys+strconv.Itoa(ranks[0])]))
		missing = append(missing, slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return found[namesKeys+strconv.Itoa(rank)] != nil })...)
	}
	if err == nil && len(missing) > 0 {
		err = &spec.Cause{Code: spec.CauseCollectiveTimeout, Rank: &missing[0], Evidence: fmt.Sprintf("%s did not start in %v", collective.NameRanks(missing), timeout),
			Advice: "Run `ringside doctor` on that node."}
	}
	return names, err
}

func (p *plan) record(inquiry *diagnosis.Inquiry, round diagnosis.Round, reportOf func(rank int) report) {
	for node, ranks := range p.members {
		for device, rank := range ranks {
			inquiry.AddComputation(node, device, reportOf(rank).Computation)
		}
	}
	for _, pair := range round.Pairs {
		trial := diagnosis.Trial{Pair: pair}
		for _, rank := range slices.Concat(p.members[pair[0]], p.members[pair[1]]) {
			// The members agree on the figures, but each finds its own faults.
			if m := reportOf(rank).Pair; trial.Fault.Verdict == "" || m.Fault.Verdict == spec.VerdictWrong {
				trial.Measurement = m
			}
		}
		inquiry.AddTrial(trial)
	}
}

// emit sends the result in parts that each fit in an event.
func (p *plan) emit(result spec.Diagnosis) error {
	const mostNodes, mostPairs = 256, 4096
	for {
		part := wire.DiagnosisPart{Diagnosis: result}
		part.Nodes, part.Pairs = result.Nodes[:min(len(result.Nodes), mostNodes)], result.Pairs[:min(len(result.Pairs), mostPairs)]
		result.Nodes, result.Pairs = result.Nodes[len(part.Nodes):], result.Pairs[len(part.Pairs):]
		part.More = len(result.Nodes)+len(result.Pairs) > 0
		if err := p.Emit(wire.Event{Diagnosis: &part}); err != nil || !part.More {
			return err
		}
	}
}

// print shows each node, with the bandwidth matrix if it fits a terminal.
func (p *plan) print(d spec.Diagnosis) {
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
	w := tabwriter.NewWriter(p.Log, 0, 0, 2, ' ', 0)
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
	if fmt.Fprint(w, "\n\n"); len(d.Nodes) > 1 {
		fmt.Fprintf(w, "A typical pair's bus bandwidth is %.3g GB/s, over the %s transport.\n", d.TypicalBusBW, p.transportName())
	}
	if len(d.Nodes) < 3 {
		fmt.Fprintln(w, "With fewer than three nodes, there is nothing to judge the network's speed against.")
	}
	_ = w.Flush() // the event has the result
}

func (p *plan) transportName() string {
	if p.Job.Device == spec.DeviceCUDA {
		return spec.TransportNCCL
	}
	return spec.TransportHost
}
