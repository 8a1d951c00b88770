// Package diagnose is the ranks' part of a diagnosis or a preflight check. Rank 0
// leads it through the rendezvous, so no node depends on the network under test.
package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"ringside/rank/collective"
	"ringside/rank/session"
	"ringside/spec"
	"ringside/verdict/diagnosis"
)

const namesKeys = "diagnose/name/"

func orderKey(round int) string   { return fmt.Sprintf("diagnose/order/%d/", round) }
func reportKeys(round int) string { return fmt.Sprintf("diagnose/report/%d/", round) }

// order is what rank 0 asks of the others.
type order struct {
	diagnosis.Round
	Over bool `json:"over,omitempty"`
}

// report is one rank's answer to an order.
type report struct {
	Computation diagnosis.Computation `json:"computation"`
	Pair        diagnosis.Measurement `json:"pair"`
}

// plan is what every rank derives from the job.
type plan struct {
	*session.Session
	members [][]int // each node's ranks
	// patience is how long a rank waits for its partners at one step.
	patience time.Duration
}

// roundTime bounds a round, in which a rank may wait out its patience at several steps.
func (p *plan) roundTime() time.Duration { return 4*p.patience + 30*time.Second }

// Run is one rank of a run of kind diagnose. What it finds is a result, and no error.
func Run(ctx context.Context, s *session.Session) error {
	p, rank := &plan{Session: s, patience: 10 * time.Second}, 0
	if s.Job.Device == spec.DeviceCUDA {
		p.patience = time.Minute // NCCL is slow to start
	}
	p.patience = cmp.Or(time.Duration(s.Job.Spec.Diagnose.Timeout), p.patience)
	for node := range s.Job.Spec.Nodes {
		ranks := make([]int, s.Job.Spec.RanksPerNode)
		if slots := s.Job.Spec.HostSlots; len(slots) > 0 {
			ranks = ranks[:slots[node]]
		}
		for i := range ranks {
			ranks[i], rank = rank, rank+1
		}
		p.members = append(p.members, ranks)
	}
	if err := p.enrol(ctx); err != nil {
		return err
	}
	if s.Job.Rank != 0 {
		return p.obey(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	leader, leading := errgroup.WithContext(ctx)
	leader.Go(func() error { return p.lead(leading) })
	defer cancel()
	err := p.obey(leading) // on this goroutine, which owns the device
	if err != nil && leading.Err() == nil {
		cancel()
		_ = leader.Wait() // it was only cut short
		return err
	}
	return leader.Wait()
}

// enrol refuses a rank that a restarted worker has started again, which would take old orders and be blamed for it.
func (p *plan) enrol(ctx context.Context) error {
	key := namesKeys + strconv.Itoa(p.Job.Rank)
	known, err := p.Rendezvous.Await(ctx, key, 0)
	if err != nil {
		return err
	}
	if _, again := known[key]; again {
		return &spec.Cause{Code: spec.CauseUndecided, Evidence: "the node's worker restarted during the check", Advice: "Submit the run again."}
	}
	return p.Rendezvous.Put(ctx, key, []byte(p.Job.Node))
}

func (p *plan) put(ctx context.Context, key string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return p.Rendezvous.Put(ctx, key, encoded)
}

// obey carries out orders until the last.
func (p *plan) obey(ctx context.Context) error {
	arithmetic, err := newArithmetic(p.Session)
	if err != nil {
		return err
	}
	traffic, err := newTraffic(p)
	if err != nil {
		return err
	}
	for round := 0; ; round++ {
		next, err := p.awaitOrder(ctx, round)
		if err != nil || next.Over {
			return err
		}
		var answer report
		if answer.Computation, err = arithmetic.run(ctx); err != nil {
			return err
		}
		if round == 0 && len(p.members[traffic.node]) > 1 {
			inside := traffic.try(ctx, "diagnose-node-"+strconv.Itoa(traffic.node), p.members[traffic.node], 0)
			answer.Computation.Fault = cmp.Or(answer.Computation.Fault, inside.Fault)
		}
		answer.Pair = traffic.play(ctx, round, next.Round)
		if err := cmp.Or(ctx.Err(), p.put(ctx, reportKeys(round)+strconv.Itoa(p.Job.Rank), answer)); err != nil {
			return err
		}
	}
}

func (p *plan) awaitOrder(ctx context.Context, round int) (next order, err error) {
	limit := time.Duration(p.Job.Spec.Comm.Timeout) + p.roundTime()
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	found, err := p.Rendezvous.Await(bounded, orderKey(round), 1)
	if errors.Is(bounded.Err(), context.DeadlineExceeded) {
		return next, &spec.Cause{Code: spec.CauseCollectiveTimeout, Rank: new(0),
			Evidence: fmt.Sprintf("rank 0 did not begin round %d in %v", round+1, spec.Duration(limit)), Advice: "Read the log of rank 0."}
	} else if err != nil {
		return next, err
	}
	return next, json.Unmarshal(found[orderKey(round)], &next)
}

// faultOf words an error in few enough bytes that thousands of nodes can each have one.
func faultOf(err error) diagnosis.Fault {
	fault := diagnosis.Fault{Verdict: spec.VerdictDead, Detail: err.Error()}
	if cause, ok := errors.AsType[*spec.Cause](err); ok {
		if fault.Detail = cause.Evidence; cause.Code == spec.CauseWrongResult {
			fault.Verdict = spec.VerdictWrong
		}
	}
	fault.Detail = fmt.Sprintf("%.200s", fault.Detail)
	return fault
}

func wrongResult(format string, args ...any) error {
	return &spec.Cause{Code: spec.CauseWrongResult, Evidence: fmt.Sprintf(format, args...)}
}

// renewable is a transport that one failure ends for good, as NCCL's.
type renewable interface{ Renew() collective.Transport }
