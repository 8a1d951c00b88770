package diagnosis

import (
	"slices"

	"ringside/spec"
)

// Options shapes a diagnosis.
type Options struct {
	// GPUs adds the tests beyond [TestBasic]. Every rank must support them.
	GPUs bool
	// Preflight skips the slowest of those tests: the copies, and each rail on its own.
	Preflight bool
	Thorough  bool
	Soak      bool
}

// Ask has the ranks carry out an order, and returns their reports by node and local rank.
type Ask func(Order) ([][]Report, error)

// diagnosis gathers the evidence.
type diagnosis struct {
	*fleet
	Options
	ask Ask

	rounds          int // of pairs
	network, nvlink *pathTest
	rails           []*railTest
}

// Conduct runs a diagnosis. It fails if ask does, or with a cause if no node can be tested.
func Conduct(nodes []Node, options Options, ask Ask) (spec.Diagnosis, error) {
	d := &diagnosis{fleet: newFleet(nodes), Options: options, ask: ask}
	steps := []func() error{d.testBasics, d.soak}
	if options.GPUs { // in this order, each rank starts the fewest processes
		steps = []func() error{d.testCopies, d.testDevices, d.soak, d.testNVLink, d.testNetwork, d.testRails}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return spec.Diagnosis{}, err
		}
	}
	if cause := d.commonCause(); cause != nil {
		return spec.Diagnosis{}, cause
	}
	return d.result(), nil
}

// commonCause returns why no node could be tested, if every node failed for a reason other than its hardware.
func (d *diagnosis) commonCause() (cause *spec.Cause) {
	for _, n := range slices.Backward(d.nodes) {
		failed := slices.IndexFunc(n.devices, func(d device) bool { return d.Fault.Cause != nil })
		if failed < 0 {
			return nil
		}
		cause = n.devices[failed].Fault.Cause
	}
	return cause
}

// issue has the ranks carry out an order, and records their reports except for the pairs' measurements.
func (d *diagnosis) issue(order Order) ([][]Report, error) {
	order.Skip = d.where(func(n *node) bool { return n.out })
	reports, err := d.ask(order)
	if err != nil {
		return nil, err
	}
	for _, node := range d.present() {
		d.nodes[node].record(reports[node])
	}
	return reports, nil
}

func (d *diagnosis) run(test Test) error {
	if len(d.present()) == 0 {
		return nil
	}
	_, err := d.issue(Order{Test: test})
	return err
}

// testBasics tests the network, and has every device compute in each of its rounds.
func (d *diagnosis) testBasics() error {
	d.network = newPathTest(d.fleet, scope{nodes: d.present(), thorough: d.Thorough})
	if err := d.runRounds(d.network, TestBasic); err != nil {
		return err
	}
	for d.rounds < d.network.surveyRounds+retestRounds && d.judgeDevices().anySlow() {
		if err := d.run(TestBasic); err != nil {
			return err
		}
		d.rounds++
	}
	return nil
}

// testCopies runs the copies, and repeats them once if any was slow.
func (d *diagnosis) testCopies() error {
	if d.Preflight {
		return nil
	}
	if err := d.run(TestCopies); err != nil {
		return err
	}
	if !d.judgeCopies().anySlow() {
		return nil
	}
	return d.run(TestCopies)
}

// testDevices repeats the arithmetic, which must give the same bits, and repeats whatever was slow.
func (d *diagnosis) testDevices() error {
	for _, test := range []Test{TestDevices, TestBasic} {
		if err := d.run(test); err != nil {
			return err
		}
	}
	for range retestRounds {
		if !d.judgeDevices().anySlow() {
			break
		}
		if err := d.run(TestBasic); err != nil {
			return err
		}
	}
	return d.run(TestNode)
}

func (d *diagnosis) soak() error {
	if !d.Soak {
		return nil
	}
	return d.run(TestSoak)
}

func (d *diagnosis) testNVLink() error {
	sharing := d.findDomains()
	if len(sharing) == 0 {
		return nil
	}
	d.nvlink = newPathTest(d.fleet, scope{nodes: sharing, thorough: d.Thorough, nvlink: true})
	return d.runRounds(d.nvlink, TestNVLink)
}

func (d *diagnosis) testNetwork() error {
	d.network = newPathTest(d.fleet, scope{nodes: d.present(), thorough: d.Thorough})
	return d.runRounds(d.network, TestNetwork)
}

// runRounds runs all rounds of a path test. All ranks of a pair take part.
func (d *diagnosis) runRounds(pt *pathTest, test Test) error {
	for round, more := pt.next(); more; round, more = pt.next() {
		if len(round.Pairs) == 0 && test != TestBasic {
			continue
		}
		d.rounds++
		reports, err := d.issue(Order{Test: test, Round: round})
		if err != nil {
			return err
		}
		for _, pair := range round.Pairs {
			pt.add(pair, agreed(slices.Concat(reports[pair[0]], reports[pair[1]])...))
		}
	}
	return nil
}

// agreed is a pair's measurement. Its members agree on the figures, but each finds its own faults.
func agreed(reports ...Report) (m Measurement) {
	for _, report := range reports {
		if !m.Fault.Failed() || report.Pair.Fault.Verdict == spec.VerdictWrong {
			m = report.Pair
		}
	}
	return m
}

// testRails tests one rail of every GPU at a time.
func (d *diagnosis) testRails() error {
	if d.Preflight {
		return nil
	}
	d.rails = d.railTests()
	network := d.network.assess()
	for wave := 0; slices.ContainsFunc(d.rails, func(r *railTest) bool { return r.wave == wave }); wave++ {
		for more := true; more; {
			var err error
			more, err = d.runRailRound(wave, network)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// runRailRound runs the next round of each rail in a wave, and reports whether any had one.
func (d *diagnosis) runRailRound(wave int, network *assessment) (more bool, err error) {
	order := Order{Test: TestRails, Wave: wave, RailRounds: map[int]Round{}}
	tested := map[*railTest][]Pair{}
	for _, r := range d.rails {
		if r.wave != wave || r.untested != "" {
			continue
		}
		round, goesOn := r.next()
		more = more || goesOn
		if len(round.Pairs) > 0 {
			others := order.RailRounds[r.Rank] // of nodes with another layout
			order.RailRounds[r.Rank] = Round{Pairs: append(others.Pairs, round.Pairs...), Target: max(others.Target, round.Target)}
			tested[r] = round.Pairs
		}
	}
	if len(tested) == 0 {
		return more, nil
	}
	d.rounds++
	reports, err := d.issue(order)
	if err != nil {
		return false, err
	}
	for r, pairs := range tested {
		r.take(pairs, reports, network)
	}
	compareSiblings(d.rails)
	return true, nil
}
