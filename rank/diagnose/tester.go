package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/spec"
	"ringside/verdict/diagnosis"
)

// task is one rank's part in an order.
type task struct {
	Test diagnosis.Test `json:"test"`
	Step int            `json:"step"`
	// Members has the ranks of its pair, if it is in one, and Group their communicator's name.
	Members []int   `json:"members,omitempty"`
	Group   string  `json:"group,omitempty"`
	Target  float64 `json:"target,omitempty"`
}

type answer struct {
	Report diagnosis.Report `json:"report"`
	Fabric spec.Fabric      `json:"fabric,omitzero"`
	// Spent says that NCCL has failed, after which the process cannot use it again.
	Spent bool `json:"spent,omitempty"`
	// Cause is set instead of a report by a process that could not start. It arrives in the form of a rank's event.
	Cause *spec.Cause `json:"cause,omitempty"`
}

// Serve runs the tasks that the rank writes, until the rank closes the stream.
func Serve(ctx context.Context, s *session.Session, tasks io.Reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := make(chan task, 1)
	go func() { // ends with the process
		defer cancel() // so a test does not outlast its rank
		for decoder := json.NewDecoder(tasks); ; {
			var next task
			if decoder.Decode(&next) != nil {
				return
			}
			queue <- next
		}
	}()
	t := &tester{plan: newPlan(s)}
	answers := json.NewEncoder(s.Events)
	for {
		select {
		case next := <-queue:
			got := t.do(ctx, next)
			if ctx.Err() != nil {
				return nil // nobody waits for the answer
			}
			if err := answers.Encode(got); err != nil {
				return fmt.Errorf("write an answer: %w", err)
			}
		case <-ctx.Done():
			return nil
		}
	}
}

// tester runs the tests on one device. It makes each one's buffers when they are first needed.
type tester struct {
	*plan
	arithmetic *arithmetic
	tensor     *tensorCores
	traffic    *traffic
}

// gpu is nil on the CPU.
func (t *tester) gpu() device.GPU {
	gpu, _ := t.Device.(device.GPU)
	return gpu
}

func (t *tester) do(ctx context.Context, task task) answer {
	var report diagnosis.Report
	var err error
	switch task.Test {
	case diagnosis.TestBasic:
		err = t.basics(ctx, task, &report)
	case diagnosis.TestCopies:
		var failure error
		report.Copies, failure = t.copies(ctx)
		report.Node = ownFaultOf(failure)
	case diagnosis.TestDevices:
		err = t.testDevice(ctx, &report)
	case diagnosis.TestNode:
		report.Node, err = t.withinNode(ctx, task)
	case diagnosis.TestSoak:
		err = t.soak(ctx, task, &report)
	default:
		report.Pair, err = t.pair(ctx, task)
	}
	if err != nil {
		report.Computation.Fault = ownFaultOf(err)
	}
	nccl, isNCCL := t.Transport.(interface{ Failed() bool })
	return answer{Report: report, Fabric: t.Transport.Fabric(), Spent: isNCCL && nccl.Failed()}
}

// basics tests the device and then the pair. It tests the pair even after a fault, since the partner is waiting.
func (t *tester) basics(ctx context.Context, task task, report *diagnosis.Report) (err error) {
	report.Computation, err = t.compute(ctx)
	if task.Step == 0 && len(t.members[t.node]) > 1 {
		inside, failure := t.withinNode(ctx, task)
		report.Computation.Fault = inside // an old leader looks for it here
		err = cmp.Or(err, failure)
	}
	if task.Members == nil {
		return err
	}
	var failure error
	report.Pair, failure = t.pair(ctx, task)
	return cmp.Or(err, failure)
}

func (t *tester) compute(ctx context.Context) (c diagnosis.Computation, err error) {
	if t.arithmetic == nil {
		t.arithmetic, err = newArithmetic(t.Session)
		if err != nil {
			return c, err
		}
	}
	c, err = t.arithmetic.run(ctx)
	if err != nil || t.gpu() == nil {
		return c, err
	}
	if t.tensor == nil {
		t.tensor, err = newTensorCores(ctx, t.gpu(), t.arithmetic.side())
		if err != nil {
			return c, err
		}
	}
	c.TensorDigest = t.tensor.digest
	c.TensorTFLOPS, err = t.tensor.measure(ctx)
	return c, err
}

// testDevice checks the driver before and after the test: a known fault explains a failure, and some faults show only under load.
func (t *tester) testDevice(ctx context.Context, report *diagnosis.Report) (err error) {
	driver := t.openDriver()
	defer driver.close()
	report.GPU = &diagnosis.GPUReport{}
	if err := driver.check(report.GPU); err != nil {
		return err
	}
	report.Computation, err = t.compute(ctx)
	if err != nil {
		return err
	}
	tested, err := testMemory(ctx, t.gpu(), int(t.Job.Spec.Diagnose.Memory))
	if err != nil {
		return err
	}
	report.GPU.MemoryBytes = int64(tested)
	return driver.check(report.GPU)
}

func (t *tester) ensureTraffic() (err error) {
	if t.traffic == nil {
		t.traffic, err = newTraffic(t.plan)
	}
	return err
}

func (t *tester) pair(ctx context.Context, task task) (diagnosis.Measurement, error) {
	if err := t.ensureTraffic(); err != nil {
		return diagnosis.Measurement{Fault: faultOf(err)}, err
	}
	return t.traffic.try(ctx, task.Group, task.Members, task.Target), nil
}

func (t *tester) withinNode(ctx context.Context, task task) (diagnosis.Fault, error) {
	if err := t.ensureTraffic(); err != nil {
		return diagnosis.Fault{}, err
	}
	return withinNode(t.traffic.try(ctx, t.nodeGroup(task), t.members[t.node], 0).Fault), nil
}

func (t *tester) nodeGroup(task task) string {
	return fmt.Sprintf("diagnose-%d-node-%d", task.Step, t.node)
}

func withinNode(fault diagnosis.Fault) diagnosis.Fault {
	if fault.Failed() {
		fault.Detail = "within the node: " + fault.Detail
	}
	return fault
}
