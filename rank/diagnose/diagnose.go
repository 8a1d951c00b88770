// Package diagnose is the ranks' part of a diagnosis or a preflight check. One rank
// leads it through the rendezvous, so no node depends on the network under test.
//
// On GPUs a rank only takes orders and reports. It has the tests run by processes of their own, because
// NCCL reads its settings once in each process, and so that it can report one that crashes or hangs.
package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"ringside/rank/session"
	"ringside/spec"
	"ringside/verdict/diagnosis"
	"ringside/wire"
)

// The keys of the rendezvous. Ranks on an old worker know only names, orders and reports.
const (
	namesKeys  = "diagnose/name/"
	nodeKeys   = "diagnose/node/"
	ordersKeys = "diagnose/order/"
)

func orderKey(step int) string           { return fmt.Sprintf("%s%d/", ordersKeys, step) }
func railKey(step, localRank int) string { return fmt.Sprintf("diagnose/rail/%d/%d/", step, localRank) }
func reportKeys(step int) string         { return fmt.Sprintf("diagnose/report/%d/", step) }

// order is what the leader asks of all ranks.
type order struct {
	diagnosis.Order
	Over bool `json:"over,omitempty"`
}

// plan is what every process derives from the job.
type plan struct {
	*session.Session
	members [][]int // each node's ranks
	node    int     // this node's index
	// patience is how long a rank waits for its partners at one point.
	patience  time.Duration
	preflight bool
}

func newPlan(s *session.Session) *plan {
	p := &plan{Session: s, patience: 10 * time.Second, preflight: s.Job.Diagnosis != nil && s.Job.Diagnosis.Preflight}
	if s.Job.Device == spec.DeviceCUDA {
		p.patience = time.Minute // NCCL is slow to start
	}
	p.patience = cmp.Or(time.Duration(s.Job.Spec.Diagnose.Timeout), p.patience)
	rank := 0
	for node := range s.Job.Spec.Nodes {
		ranks := make([]int, s.Job.Spec.RanksPerNode)
		if slots := s.Job.Spec.HostSlots; len(slots) > 0 {
			ranks = make([]int, slots[node])
		}
		for i := range ranks {
			ranks[i] = rank
			rank++
		}
		p.members = append(p.members, ranks)
	}
	p.node = slices.IndexFunc(p.members, func(ranks []int) bool { return slices.Contains(ranks, s.Job.Rank) })
	return p
}

// testTime bounds a test, in which a rank may hit its timeout at several points.
func (p *plan) testTime(test diagnosis.Test) time.Duration {
	limit := 4*p.patience + 30*time.Second
	if test == diagnosis.TestSoak {
		limit += time.Duration(p.Job.Spec.Diagnose.Soak)
	}
	return limit
}

// Run is one rank of a run of kind diagnose. Faults that it finds are results, not errors.
func Run(ctx context.Context, s *session.Session) error {
	p := newPlan(s)
	a := newAgent(p)
	if err := p.enrol(ctx, a.describeNode()); err != nil {
		return err
	}
	if s.Job.LocalRank != 0 || p.node >= wire.DiagnosisLeaders {
		return a.followOrders(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	leader, leading := errgroup.WithContext(ctx)
	leader.Go(func() error { return p.lead(leading) })
	err := a.followOrders(leading) // on this goroutine, which owns the device
	if leading.Err() != nil {
		return leader.Wait()
	}
	cancel()
	_ = leader.Wait() // it has given its last order, or was waiting for its turn
	return err
}

// enrol registers this rank. It refuses a rank that a restarted worker started again, which would follow old orders and be blamed.
func (p *plan) enrol(ctx context.Context, description *diagnosis.Node) error {
	key := namesKeys + strconv.Itoa(p.Job.Rank)
	known, err := p.Rendezvous.Await(ctx, key, 0)
	if err != nil {
		return err
	}
	if _, again := known[key]; again {
		return &spec.Cause{Code: spec.CauseUndecided, Evidence: "the node's worker restarted during the check", Advice: "Submit the run again."}
	}
	if description != nil {
		if err := p.put(ctx, nodeKeys+strconv.Itoa(p.node), description); err != nil {
			return err
		}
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

// maxDetail limits a fault's characters, so that thousands of nodes can each report one.
const maxDetail = 240

func faultOf(err error) diagnosis.Fault {
	if err == nil {
		return diagnosis.Fault{}
	}
	fault := diagnosis.Fault{Verdict: spec.VerdictDead, Detail: err.Error()}
	if cause, ok := errors.AsType[*spec.Cause](err); ok {
		fault.Detail = strings.Replace(fault.Detail, cause.Code+": ", "", 1)
		if cause.Code == spec.CauseWrongResult {
			fault.Verdict = spec.VerdictWrong
		}
	}
	fault.Detail = fmt.Sprintf("%.*s", maxDetail, fault.Detail)
	return fault
}

// ownFaultOf is like faultOf, but does not blame a device for a test that could not be set up.
func ownFaultOf(err error) diagnosis.Fault {
	fault := faultOf(err)
	cause, ok := errors.AsType[*spec.Cause](err)
	if ok && slices.Contains([]string{spec.CauseMissingLibrary, spec.CauseCUDAOOM, spec.CauseBadInput}, cause.Code) {
		fault.Verdict = spec.VerdictUndecided
		fault.Cause = &spec.Cause{Code: cause.Code, Evidence: fmt.Sprintf("%.1000s", cause.Evidence), Advice: cause.Advice}
	}
	return fault
}

func wrongResult(format string, args ...any) error {
	return &spec.Cause{Code: spec.CauseWrongResult, Evidence: fmt.Sprintf(format, args...)}
}
