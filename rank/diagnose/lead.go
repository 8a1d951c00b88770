package diagnose

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"ringside/rank/collective"
	"ringside/spec"
	"ringside/verdict/diagnosis"
	"ringside/wire"
)

// reportTime is the extra time that a rank needs after a test, to kill a hung process and report it.
const reportTime = 4 * exitTime

// errDropped ends a leader whose own node has been dropped, since another now leads.
var errDropped = errors.New("this node has been dropped from the diagnosis")

// leader gives the orders.
type leader struct {
	*plan
	step    int
	dropped map[string][]byte
	silent  map[int]bool // ranks that are not waited for again
}

// lead waits until the nodes before this one are dropped. Then it conducts the diagnosis from the start, and reports the result.
func (p *plan) lead(ctx context.Context) error {
	for earlier := range p.node {
		if _, err := p.Rendezvous.Await(ctx, wire.DroppedKey(earlier), 1); err != nil {
			return err
		}
	}
	l := &leader{plan: p, silent: map[int]bool{}}
	nodes, allNew, err := l.rollCall(ctx)
	if err != nil {
		return err
	}
	if over, err := l.takeOver(ctx); over || err != nil {
		return err
	}
	asked := p.Job.Spec.Diagnose
	options := diagnosis.Options{GPUs: allNew && p.Job.Device == spec.DeviceCUDA, Preflight: p.preflight, Thorough: asked.Thorough, Soak: allNew && asked.Soak > 0}
	result, err := diagnosis.Conduct(nodes, options, func(o diagnosis.Order) ([][]diagnosis.Report, error) { return l.ask(ctx, o) })
	if err != nil {
		return err
	}
	transport := spec.TransportHost
	if p.Job.Device == spec.DeviceCUDA {
		transport = spec.TransportNCCL
	}
	printResult(p.Log, result, transport)
	if err := l.emit(result); err != nil {
		return err
	}
	return p.put(ctx, orderKey(l.step), order{Over: true})
}

// rollCall waits for all ranks and describes their nodes. allNew reports that no node has an old worker.
func (l *leader) rollCall(ctx context.Context) (nodes []diagnosis.Node, allNew bool, err error) {
	timeout := l.Job.Spec.Comm.Timeout
	names, err := l.gather(ctx, namesKeys, time.Duration(timeout))
	if err != nil {
		return nil, false, err
	}
	descriptions, err := l.Rendezvous.Await(ctx, nodeKeys, 0)
	if err != nil {
		return nil, false, err
	}
	var missing []int
	allNew = true
	for place, ranks := range l.members {
		node := diagnosis.Node{Name: string(names[namesKeys+strconv.Itoa(ranks[0])])}
		described := json.Unmarshal(descriptions[nodeKeys+strconv.Itoa(place)], &node) == nil
		node.Ranks = len(ranks)
		if why := l.whyDropped(place); why != nil {
			node.Name = why.Node
			nodes = append(nodes, node)
			continue
		}
		allNew = allNew && described
		nodes = append(nodes, node)
		for _, rank := range ranks {
			if names[namesKeys+strconv.Itoa(rank)] == nil {
				missing = append(missing, rank)
			}
		}
	}
	if len(missing) > 0 {
		return nil, false, &spec.Cause{Code: spec.CauseCollectiveTimeout, Rank: &missing[0],
			Evidence: fmt.Sprintf("%s did not start in %v", collective.NameRanks(missing), timeout), Advice: "Run `ringside doctor` on that node."}
	}
	return nodes, allNew, nil
}

// takeOver waits until the ranks have carried out an earlier leader's last order, and reports whether that ended the diagnosis.
func (l *leader) takeOver(ctx context.Context) (over bool, err error) {
	orders, err := l.Rendezvous.Await(ctx, ordersKeys, 0)
	if err != nil || len(orders) == 0 {
		return false, err
	}
	l.step = len(orders)
	var last order
	if err := json.Unmarshal(orders[orderKey(l.step-1)], &last); err != nil || last.Over {
		return last.Over, err
	}
	fmt.Fprintln(l.Log, "the leading node is gone, so this one starts the diagnosis again")
	_, err = l.gather(ctx, reportKeys(l.step-1), l.testTime(last.Test)+reportTime)
	return false, err
}

// ask implements [diagnosis.Ask].
func (l *leader) ask(ctx context.Context, o diagnosis.Order) ([][]diagnosis.Report, error) {
	step := l.step
	l.step++
	fmt.Fprintf(l.Log, "step %d: %s\n", step+1, describeOrder(o, l.Job.Spec.Diagnose.Soak))
	for localRank, round := range o.RailRounds {
		if err := l.put(ctx, railKey(step, localRank), round); err != nil {
			return nil, err
		}
	}
	if err := l.put(ctx, orderKey(step), order{Order: o}); err != nil {
		return nil, err
	}
	limit := l.testTime(o.Test)
	if l.Job.Device == spec.DeviceCUDA {
		limit += reportTime
	}
	answers, err := l.gather(ctx, reportKeys(step), limit)
	if err != nil {
		return nil, err
	}
	reports := make([][]diagnosis.Report, len(l.members))
	for place, ranks := range l.members {
		reports[place] = make([]diagnosis.Report, len(ranks))
		for i, rank := range ranks {
			if why := l.whyDropped(place); why != nil {
				reports[place][i] = absentReport(why.Verdict, why.Detail)
			} else if json.Unmarshal(answers[reportKeys(step)+strconv.Itoa(rank)], &reports[place][i]) != nil {
				l.silent[rank] = true
				reports[place][i] = absentReport(spec.VerdictDead, fmt.Sprintf("rank %d did not finish a step in %v", rank, spec.Duration(limit)))
			}
		}
	}
	return reports, nil
}

// absentReport is the report for a rank that sent none.
func absentReport(verdict spec.Verdict, detail string) diagnosis.Report {
	fault := faultOf(errors.New(detail))
	report := diagnosis.Report{Computation: diagnosis.Computation{Fault: fault}, Pair: diagnosis.Measurement{Fault: fault}}
	report.Computation.Fault.Verdict = verdict
	return report
}

// whyDropped is nil for a node that still takes part.
func (l *leader) whyDropped(place int) (why *wire.Dropped) {
	_ = json.Unmarshal(l.dropped[wire.DroppedKey(place)], &why) // with no key, it stays nil
	return why
}

// gather returns the keys of all awaited ranks or, after the time limit, those that have arrived.
func (l *leader) gather(ctx context.Context, prefix string, limit time.Duration) (found map[string][]byte, err error) {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		l.dropped, err = l.Rendezvous.Await(ctx, wire.DroppedKeys, 0)
		if err != nil {
			return nil, err
		}
		if l.whyDropped(l.node) != nil {
			return nil, errDropped
		}
		awaited := l.countAwaited(prefix, found)
		switch {
		case found != nil && awaited == 0:
			return found, nil
		case bounded.Err() != nil:
			return l.Rendezvous.Await(ctx, prefix, 0)
		}
		more, err := l.awaitUnlessDropped(bounded, prefix, len(found)+awaited)
		if err != nil {
			return nil, err
		}
		if more != nil {
			found = more
		}
	}
}

// countAwaited counts the ranks that have no key yet and are neither dropped nor silent. A late key from a silent rank doesn't count for another.
func (l *leader) countAwaited(prefix string, found map[string][]byte) (count int) {
	for place, ranks := range l.members {
		if l.dropped[wire.DroppedKey(place)] != nil {
			continue
		}
		for _, rank := range ranks {
			if !l.silent[rank] && found[prefix+strconv.Itoa(rank)] == nil {
				count++
			}
		}
	}
	return count
}

// awaitUnlessDropped returns no keys, and no error, if one more node is dropped or ctx ends first.
func (l *leader) awaitUnlessDropped(ctx context.Context, prefix string, count int) (map[string][]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		if _, err := l.Rendezvous.Await(ctx, wire.DroppedKeys, len(l.dropped)+1); err == nil {
			cancel()
		}
	})
	found, err := l.Rendezvous.Await(ctx, prefix, count)
	if ctx.Err() != nil {
		return found, nil
	}
	return found, err
}

// emit sends the result in parts that each fit in an event.
func (l *leader) emit(result spec.Diagnosis) error {
	const maxNodes, maxPairs = 128, 4096
	for first := true; ; first = false {
		if len(result.Nodes) <= maxNodes && len(result.Pairs) <= maxPairs {
			return l.Emit(wire.Event{Diagnosis: &wire.DiagnosisPart{Diagnosis: result, First: first}})
		}
		nodes := min(len(result.Nodes), maxNodes)
		pairs := min(len(result.Pairs), maxPairs)
		part := wire.DiagnosisPart{Diagnosis: spec.Diagnosis{Nodes: result.Nodes[:nodes], Pairs: result.Pairs[:pairs]}, First: first, More: true}
		if err := l.Emit(wire.Event{Diagnosis: &part}); err != nil {
			return err
		}
		result.Nodes = result.Nodes[nodes:]
		result.Pairs = result.Pairs[pairs:]
	}
}
