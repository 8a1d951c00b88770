package drills

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"ringside/spec"
)

// session is a job with the drills that it undergoes, one after another.
type session struct {
	job
	label  string
	drills []*drill
	// alone says that its steps are real computation, whose pace means nothing on shared cores.
	alone bool
}

var (
	ddp       = job{script: "ddp.py", ranks: 3}
	fsdp      = job{script: "fsdp.py", ranks: 3}
	mesh      = job{script: "mesh.py", ranks: 4}
	pipeline  = job{script: "pipeline.py", ranks: 4}
	hfTrainer = job{script: "hf_trainer.py", ranks: 3}
	lightning = job{script: "lightning_fit.py", ranks: 4}

	// chain is a pipeline with no replicas, in which a rank waits only for its neighbours.
	chain     = job{script: "pipeline.py", ranks: 4, args: "--stages 4"}
	computing = job{script: "ddp.py", ranks: 3, args: "--device-seconds 0 --length 512"}
)

const blocks = 4

func (j job) by(launch string) job {
	j.launch = launch
	return j
}

// stages is 1 for all but pipelines. A rank's stage is its remainder by that.
func (j job) stages() int {
	switch {
	case j.script != pipeline.script:
		return 1
	case j.args == chain.args:
		return 4
	default:
		return 2
	}
}

// planner draws the ranks and steps of drills.
type planner struct {
	random   *rand.Rand
	sessions []*session
}

func newPlanner(seed uint64) *planner { return &planner{random: rand.New(rand.NewPCG(seed, 0))} }

func (p *planner) add(j job, faults ...fault) *session {
	j.pySpy = p.random.IntN(2) == 0
	s := &session{job: j, label: fmt.Sprintf("%02d,%s", len(p.sessions)+1, j.name())}
	for i, f := range faults {
		d := &drill{fault: f, delay: 3 + p.random.Int64N(10)}
		d.order = p.order(j, f)
		d.order.Number = i + 1
		d.unreadable = f == stopped && !j.pySpy
		s.drills = append(s.drills, d)
	}
	p.sessions = append(p.sessions, s)
	return s
}

func (p *planner) order(j job, f fault) order {
	stages := j.stages()
	stage := p.random.IntN(stages)
	switch f {
	case nanBatch, slowData:
		stage = 0 // The others don't use the inputs, and load while they would wait anyway.
	case nanLoss:
		stage = stages - 1
	}
	o := order{Fault: f.name}
	o.Rank = stage + stages*p.random.IntN(j.ranks/stages)
	o.Block = stage*blocks/stages + p.random.IntN(blocks/stages)
	o.Heartbeat = f.family == hangs && p.random.IntN(2) == 0
	switch f {
	case inputBound:
		o.Rank = everyRank
	case timeout:
		o.TimeoutSeconds = 4 + p.random.IntN(10) // before a warning is due, or after
	}
	return o
}

func (p *planner) shuffled(faults ...fault) []fault {
	p.random.Shuffle(len(faults), func(a, b int) { faults[a], faults[b] = faults[b], faults[a] })
	return faults
}

// shortPlan has each script, each launch and each fault at least once. The longest sessions come first.
func shortPlan(seed uint64) []*session {
	p := newPlanner(seed)
	p.add(ddp.by(spec.LaunchPerNode), blockedInData, slowData, nanBatch, otherSize)
	p.add(mesh.by(spec.LaunchPerRank), stopped, slowCompute, otherCollective)
	p.add(pipeline.by(spec.LaunchPerRank), blockedInForward, inputBound, gone)
	p.add(fsdp.by(spec.LaunchPerRank), spinning, nanGradient, timeout)
	p.add(hfTrainer.by(spec.LaunchPerRank), blockedInData, nanLoss)
	p.add(lightning.by(spec.LaunchPerRank), nanGradient)
	return p.sessions
}

// fullPlan runs each script four times, twice by each launch. Each script gets every fault.
func fullPlan(seed uint64) []*session {
	p := newPlanner(seed)
	for _, j := range []job{hfTrainer, lightning, mesh, pipeline, fsdp, ddp} {
		slow := p.shuffled(slowCompute, slowCompute, slowData, inputBound)
		nan := p.shuffled(nanBatch, nanLoss, nanGradient, fault{})
		fatal := p.shuffled(gone, timeout, otherCollective, otherSize)
		var stuck []fault
		for i := range 4 {
			if i%2 == 0 {
				stuck = p.shuffled(blockedInData, blockedInForward, spinning, stopped)
			}
			faults := p.shuffled(stuck[i%2*2], stuck[i%2*2+1], slow[i])
			if nan[i] != (fault{}) {
				faults = append(faults, nan[i])
			}
			launch := []string{spec.LaunchPerRank, spec.LaunchPerNode}[i/2]
			p.add(j.by(launch), append(faults, fatal[i])...)
		}
	}
	p.add(chain.by(spec.LaunchPerRank), blockedInData, blockedInForward, spinning, stopped, nanGradient, gone)
	p.add(computing.by(spec.LaunchPerRank), slowCompute, blockedInForward, nanGradient).alone = true
	p.add(computing.by(spec.LaunchPerNode), slowData, stopped, nanBatch).alone = true
	return p.sessions
}

func TestTheFullPlanGivesEveryScriptEveryFault(t *testing.T) {
	for seed := range uint64(50) {
		faults := map[string]map[fault]bool{}
		count := 0
		for _, s := range fullPlan(seed) {
			if faults[s.script] == nil {
				faults[s.script] = map[fault]bool{}
			}
			for _, d := range s.drills {
				faults[s.script][d.fault] = true
				count++
			}
			if slices.ContainsFunc(s.drills[:len(s.drills)-1], func(d *drill) bool { return d.fatal }) {
				t.Errorf("seed %d: %s goes on after a fatal fault", seed, s.label)
			}
		}
		if count < 100 {
			t.Errorf("seed %d: got %d drills, want at least 100", seed, count)
		}
		for script, got := range faults {
			if len(got) != 14 {
				t.Errorf("seed %d: %s gets %d faults, want 14", seed, script, len(got))
			}
		}
	}
}
