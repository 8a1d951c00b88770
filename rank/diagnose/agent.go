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

	"ringside/hardware/rdma"
	"ringside/rank/collective/nccl/ncclenv"
	"ringside/spec"
	"ringside/verdict/diagnosis"
)

// agent turns the leader's orders into one rank's tasks, and reports on them.
type agent struct {
	*plan
	rails []rdma.Rail
	local *tester  // on the CPU
	child *process // on a GPU, while one runs
}

func newAgent(p *plan) *agent {
	a := &agent{plan: p}
	if p.Job.Device == spec.DeviceCPU {
		a.local = &tester{plan: p}
		return a
	}
	root := cmp.Or(p.Job.HostRoot, "/")
	a.rails = rdma.Rails(root, p.Job.GPUs, rdma.Admitted(rdma.Ports(root), ncclenv.Get("NCCL_IB_HCA")))
	return a
}

// describeNode describes the node for the leader. It returns nil except on the node's first rank, and under an old worker.
func (a *agent) describeNode() *diagnosis.Node {
	job := a.Job.Diagnosis
	if a.Job.LocalRank != 0 || job == nil {
		return nil
	}
	description := &diagnosis.Node{Name: a.Job.Node, Zone: job.Zone, InstanceType: job.InstanceType}
	for _, gpu := range a.Job.GPUs {
		description.GPUs = append(description.GPUs, gpu.Index)
	}
	for _, rail := range a.rails {
		described := diagnosis.Rail{Name: joinPorts(rail, rdma.Port.Name, "+"), Rank: rail.GPU, Nearness: rail.Nearness, Active: rail.Ports[0].Active}
		for _, port := range rail.Ports {
			described.Gbps += port.Gbps
		}
		description.Rails = append(description.Rails, described)
	}
	return description
}

func joinPorts(rail rdma.Rail, name func(rdma.Port) string, separator string) string {
	var names []string
	for _, port := range rail.Ports {
		names = append(names, name(port))
	}
	return strings.Join(names, separator)
}

// followOrders carries out the leader's orders until the diagnosis is over.
func (a *agent) followOrders(ctx context.Context) error {
	defer a.endChild()
	for step := 0; ; step++ {
		next, err := a.awaitOrder(ctx, step)
		if err != nil || next.Over {
			return err
		}
		report, err := a.carryOut(ctx, step, next.Order)
		if err != nil {
			return err
		}
		if err := cmp.Or(ctx.Err(), a.put(ctx, reportKeys(step)+strconv.Itoa(a.Job.Rank), report)); err != nil {
			return err
		}
	}
}

func (a *agent) awaitOrder(ctx context.Context, step int) (next order, err error) {
	limit := time.Duration(a.Job.Spec.Comm.Timeout) + a.testTime(diagnosis.TestSoak) + reportTime
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err = a.get(bounded, orderKey(step), 1, &next)
	if errors.Is(bounded.Err(), context.DeadlineExceeded) {
		return next, &spec.Cause{Code: spec.CauseCollectiveTimeout, Rank: new(0),
			Evidence: fmt.Sprintf("rank 0 did not begin step %d in %v", step+1, spec.Duration(limit)), Advice: "Read the log of rank 0."}
	}
	if err != nil || next.Test != diagnosis.TestRails {
		return next, err
	}
	return next, a.get(ctx, railKey(step, a.Job.LocalRank), 0, &next.Round)
}

// get reads a key. With a count of 0 it does not wait, and a key that is not there leaves value as it is.
func (a *agent) get(ctx context.Context, key string, count int, value any) error {
	found, err := a.Rendezvous.Await(ctx, key, count)
	if err != nil || found[key] == nil {
		return err
	}
	return json.Unmarshal(found[key], value)
}

func (a *agent) carryOut(ctx context.Context, step int, o diagnosis.Order) (diagnosis.Report, error) {
	if slices.Contains(o.Skip, a.node) {
		a.endChild()
		return diagnosis.Report{}, nil
	}
	if o.Test == diagnosis.TestCopies { // this test opens all of the node's GPUs in one process
		a.endChild()
	}
	t, takesPart := a.taskFor(step, o)
	if !takesPart {
		return diagnosis.Report{}, nil
	}
	var got answer
	if a.local != nil {
		got = a.local.do(ctx, t)
	} else {
		got = a.askChild(ctx, t, a.settingsFor(o))
	}
	got.Report.Network = got.Fabric.Network
	if o.Test == diagnosis.TestRails {
		return got.Report, nil
	}
	return got.Report, a.RecordFabric(got.Fabric)
}

func (a *agent) taskFor(step int, o diagnosis.Order) (t task, takesPart bool) {
	t = task{Test: o.Test, Step: step, Target: o.Target}
	for _, pair := range o.Pairs {
		if !slices.Contains(pair[:], a.node) {
			continue
		}
		first, second := a.members[pair[0]], a.members[pair[1]]
		t.Group = fmt.Sprintf("diagnose-%d-%d", step, pair[0])
		t.Members = slices.Concat(first, second)
		if local := a.Job.LocalRank; o.Test == diagnosis.TestRails {
			t.Group = fmt.Sprint(t.Group, "-", local)
			t.Members = []int{first[local], second[local]}
		}
	}
	switch o.Test {
	case diagnosis.TestCopies:
		return t, a.Job.LocalRank == 0
	case diagnosis.TestNVLink, diagnosis.TestNetwork, diagnosis.TestRails:
		return t, t.Members != nil
	}
	return t, true
}

// overNetwork forces a ring for two nodes' all-reduce, because NCCL's tree only half loads
// each adapter. It also keeps the traffic off multi-node NVLink.
var overNetwork = []string{"NCCL_ALGO=Ring", "NCCL_MNNVL_ENABLE=0"}

// settingsFor returns the environment variables for the child process that carries out an order.
func (a *agent) settingsFor(o diagnosis.Order) []string {
	switch {
	case o.Test == diagnosis.TestRails:
		rails := slices.DeleteFunc(slices.Clone(a.rails), func(r rdma.Rail) bool { return r.GPU != a.Job.LocalRank || !r.Ports[0].Active })
		return append(slices.Clone(overNetwork),
			"NCCL_IB_HCA=="+joinPorts(rails[o.Wave], rdma.Port.Selector, ","),
			"FI_EFA_IFACE="+joinPorts(rails[o.Wave], func(p rdma.Port) string { return p.Adapter }, ","),
			"NCCL_MIN_NCHANNELS=8") // two ranks would get too few channels to fill a port
	case o.Test == diagnosis.TestBasic && len(o.Pairs) == 0 && a.child != nil:
		return a.child.settings // any settings will do, so reuse the child
	case o.Test == diagnosis.TestNVLink, o.Test == diagnosis.TestBasic:
		return nil
	case o.Test == diagnosis.TestNetwork, a.preflight: // a preflight check then needs only one process
		return overNetwork
	}
	return nil
}

// askChild runs a task in a child process with these settings. A child that doesn't answer counts as this rank's fault.
func (a *agent) askChild(ctx context.Context, t task, settings []string) answer {
	if a.child != nil && !slices.Equal(a.child.settings, settings) {
		a.endChild()
	}
	got, err := a.tryChild(ctx, t, settings)
	switch {
	case err != nil && t.Test == diagnosis.TestCopies: // the child had all the GPUs open, so the fault is the node's
		got.Report.Node = ownFaultOf(err)
	case err != nil:
		got.Report.Computation.Fault = ownFaultOf(err)
		got.Report.Pair.Fault = faultOf(err)
	}
	r := got.Report
	if got.Spent || r.Pair.Fault.Failed() || r.Node.Failed() || r.Computation.Fault.Failed() || t.Test == diagnosis.TestCopies {
		a.endChild()
	}
	return got
}

func (a *agent) tryChild(ctx context.Context, t task, settings []string) (got answer, err error) {
	if a.child == nil {
		a.child, err = startProcess(a.plan, settings)
		if err != nil {
			return got, err
		}
	}
	return a.child.ask(ctx, t, a.testTime(t.Test))
}

func (a *agent) endChild() {
	if a.child != nil {
		a.child.end()
		a.child = nil
	}
}
