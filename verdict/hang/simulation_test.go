package hang

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ringside/spec"
	"ringside/verdict/ranks"
	"ringside/wire"
)

// operation is a collective of a group, or a send or a receive on it.
type operation struct {
	group       *simulatedGroup
	name, shape string
	peer        *int
}

type simulatedGroup struct {
	name    string
	members []int
}

// job is ranks on a mesh, which each run a list of blocking operations.
type job struct {
	groups   [][]*simulatedGroup // of each rank: world, tensor, data, pipeline
	programs [][]operation
	next     []int
	// stopsAt has the operation before which a rank hangs.
	stopsAt map[int]int
}

const simulatedSteps = 3

func newJob(tensor, data, stages int) *job {
	size := tensor * data * stages
	j := &job{next: make([]int, size), stopsAt: map[int]int{}}
	byName := map[string]*simulatedGroup{}
	for r := range size {
		t, d, stage := r%tensor, r/tensor%data, r/tensor/data
		var own []*simulatedGroup
		for _, name := range []string{"world", fmt.Sprint("t", d, stage), fmt.Sprint("d", t, stage), fmt.Sprint("p", t, d)} {
			if byName[name] == nil {
				byName[name] = &simulatedGroup{name: name}
			}
			byName[name].members = append(byName[name].members, r)
			own = append(own, byName[name])
		}
		j.groups = append(j.groups, own)
	}
	for r := range size {
		j.programs = append(j.programs, slices.Repeat(j.step(r), simulatedSteps))
	}
	return j
}

// step is a forward and a backward pass through the pipeline, the gradients' reduction, and the loss's.
func (j *job) step(r int) (step []operation) {
	world, tensor, data, pipeline := j.groups[r][0], j.groups[r][1], j.groups[r][2], j.groups[r][3]
	collective := func(group *simulatedGroup, shape string) {
		if len(group.members) > 1 {
			step = append(step, operation{group: group, name: "all_reduce", shape: shape})
		}
	}
	transfer := func(name string, offset int) {
		if stage := slices.Index(pipeline.members, r) + offset; stage >= 0 && stage < len(pipeline.members) {
			step = append(step, operation{group: pipeline, name: name, peer: &pipeline.members[stage]})
		}
	}
	for _, direction := range []int{1, -1} {
		transfer("recv", -direction)
		collective(tensor, "64 float32")
		transfer("send", direction)
	}
	collective(data, "1,024 float32")
	collective(world, "1 float32")
	return step
}

// current is the operation that a rank waits in, or nil.
func (j *job) current(r int) *operation {
	if stop, stops := j.stopsAt[r]; stops && j.next[r] == stop || j.next[r] == len(j.programs[r]) {
		return nil
	}
	return &j.programs[r][j.next[r]]
}

// run goes on until no operation can finish.
func (j *job) run() {
	for moved := true; moved; {
		moved = false
		for r := range j.programs {
			for _, finished := range j.finishes(r) {
				j.next[finished]++
				moved = true
			}
		}
	}
}

// finishes returns all who take part in a rank's operation, if they are all there.
func (j *job) finishes(r int) []int {
	own := j.current(r)
	switch {
	case own == nil:
		return nil
	case own.peer != nil:
		other := j.current(*own.peer)
		if other == nil || other.peer == nil || *other.peer != r || other.name == own.name {
			return nil
		}
		return []int{r, *own.peer}
	case own.group.members[0] != r:
		return nil
	}
	if slices.ContainsFunc(own.group.members, func(m int) bool { return j.current(m) == nil || *j.current(m) != *own }) {
		return nil
	}
	return own.group.members
}

// report is a rank that has finished some operations and issued some more.
func (j *job) report(r, finished, issued int) wire.RankReport {
	report := wire.RankReport{WorldRank: r, WorldSize: len(j.programs), Step: 1, StillSeconds: 20, Waiting: issued > finished}
	if report.Waiting {
		report.WaitedSeconds = 20
	}
	for _, group := range j.groups[r] {
		position := wire.GroupPosition{Group: group.name, Size: len(group.members)}
		for i, op := range j.programs[r][:issued] {
			if op.group != group {
				continue
			}
			call := wire.Call{Name: op.name, Shape: op.shape, Peer: op.peer}
			if op.peer == nil {
				position.Issued++
				call.Number = position.Issued
			}
			if i >= finished {
				position.Calls = append(position.Calls, call)
			} else if op.peer == nil {
				position.Completed = call.Number
				position.Last = append(position.Last[max(len(position.Last)-3, 0):], call)
			}
		}
		if position.Size > 1 {
			report.Groups = append(report.Groups, position)
		}
	}
	return report
}

// snapshot has the ranks at rest. As on NCCL, one that waits may have issued up to runAhead more operations.
func (j *job) snapshot(random *rand.Rand, runAhead int) ranks.Snapshot {
	j.run()
	var snapshot ranks.Snapshot
	for r, finished := range j.next {
		issued := finished
		if j.current(r) != nil {
			issued = min(finished+1+random.IntN(runAhead+1), len(j.programs[r]))
		}
		if stop, stops := j.stopsAt[r]; stops {
			issued = min(issued, stop)
		}
		snapshot.Ranks = append(snapshot.Ranks, ranks.Rank{RankReport: j.report(r, finished, issued), Node: fmt.Sprint("node-", r/2)})
	}
	return snapshot
}

// inSecondStep picks a rank and one of its operations.
func (j *job) inSecondStep(random *rand.Rand) (r, at int) {
	r = random.IntN(len(j.programs))
	length := len(j.programs[r]) / simulatedSteps
	return r, length + random.IntN(length)
}

// freeze gives a rank one of the states in which its report is from a moment before it hung.
func (j *job) freeze(random *rand.Rand, rank *ranks.Rank) {
	liveness := []wire.Liveness{wire.Reporting, wire.Spinning, wire.Silent, wire.Stopped, wire.Gone}[random.IntN(5)]
	if liveness != wire.Reporting {
		earlier := random.IntN(j.next[rank.WorldRank] + 1)
		rank.RankReport = j.report(rank.WorldRank, earlier, earlier)
		rank.Liveness = liveness
	}
}

func eachRandomJob(t *testing.T, try func(t *testing.T, random *rand.Rand, j *job)) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		tensor, data, stages := 1+random.IntN(3), 1+random.IntN(3), 1+random.IntN(4)
		if tensor*data*stages == 1 {
			continue
		}
		try(t, random, newJob(tensor, data, stages))
		if t.Failed() {
			t.Fatalf("seed %d: tensor %d, data %d, stages %d", seed, tensor, data, stages)
		}
	}
}

func TestOneRankThatHangsInAnyMeshIsNamed(t *testing.T) {
	eachRandomJob(t, func(t *testing.T, random *rand.Rand, j *job) {
		culprit, at := j.inSecondStep(random)
		j.stopsAt[culprit] = at
		snapshot := j.snapshot(random, random.IntN(4))
		j.freeze(random, &snapshot.Ranks[culprit])
		wantVerdict(t, Judge(snapshot, leastPatience), spec.CauseHang, culprit, "")

		for i := range snapshot.Ranks {
			snapshot.Ranks[i].Liveness = wire.Gone
		}
		snapshot.Final = true
		wantVerdict(t, Judge(snapshot, 0), spec.CauseHang, culprit, "")
	})
}

func TestAnInnocentRankIsNeverNamedWhateverIsMissing(t *testing.T) {
	named := 0
	eachRandomJob(t, func(t *testing.T, random *rand.Rand, j *job) {
		for range 1 + random.IntN(3) {
			culprit, at := j.inSecondStep(random)
			j.stopsAt[culprit] = at
		}
		snapshot := j.snapshot(random, random.IntN(4))
		for i := range snapshot.Ranks {
			rank := &snapshot.Ranks[i]
			if _, stops := j.stopsAt[i]; stops && j.current(i) == nil {
				j.freeze(random, rank)
			}
			if random.IntN(30) == 0 { // Its node fell silent while it was busy with an earlier operation.
				rank.RankReport = j.report(i, 0, 0)
				rank.Age = time.Minute
			}
		}
		snapshot.Ranks = slices.DeleteFunc(snapshot.Ranks, func(ranks.Rank) bool { return random.IntN(30) == 0 })
		verdict := Judge(snapshot, leastPatience)
		if nameOf(verdict) == nobody {
			return
		}
		named++
		if _, stops := j.stopsAt[nameOf(verdict)]; !stops {
			t.Errorf("rank %d is named, want one of %v: %s", nameOf(verdict), j.stopsAt, verdict.Cause.Evidence)
		}
	})
	if named < 100 {
		t.Errorf("%d ranks were named in all, which is too few to tell", named)
	}
}

func TestWithoutAFlightRecorderCountsNameTheCulpritOrNobody(t *testing.T) {
	named := 0
	eachRandomJob(t, func(t *testing.T, random *rand.Rand, j *job) {
		culprit, at := j.inSecondStep(random)
		j.stopsAt[culprit] = at
		snapshot := j.snapshot(random, 0)
		for i := range snapshot.Ranks {
			rank := &snapshot.Ranks[i]
			rank.Waiting = false
			for k := range rank.Groups {
				rank.Groups[k].Calls = nil
				rank.Groups[k].Unconfirmed = true
			}
		}
		switch verdict := Judge(snapshot, leastPatience); nameOf(verdict) {
		case culprit:
			named++
		case nobody:
		default:
			t.Errorf("rank %d is named, want %d: %s", nameOf(verdict), culprit, verdict.Cause.Evidence)
		}
	})
	if named < 100 {
		t.Errorf("%d ranks were named in all, want at least those of jobs without a pipeline", named)
	}
}

func TestARankThatMakesAnotherCallIsNamedOrNobodyIs(t *testing.T) {
	named := 0
	eachRandomJob(t, func(t *testing.T, random *rand.Rand, j *job) {
		culprit, at := j.inSecondStep(random)
		group := j.groups[culprit][random.IntN(3)]
		switch {
		case random.IntN(2) == 0 && j.programs[culprit][at].peer == nil:
			j.programs[culprit][at].shape = "3 float32"
		case len(group.members) > 1:
			j.programs[culprit] = slices.Insert(j.programs[culprit], at, operation{group: group, name: "barrier"})
		default:
			return
		}
		verdict := Judge(j.snapshot(random, 0), leastPatience)
		switch {
		case verdict == nil:
			t.Error("there is no verdict")
		case nameOf(verdict) == culprit && verdict.Cause.Code == spec.CauseCollectiveMismatch:
			named++
		case nameOf(verdict) != nobody:
			t.Errorf("got %s of rank %d, want a mismatch of rank %d: %s", verdict.Cause.Code, nameOf(verdict), culprit, verdict.Cause.Evidence)
		}
	})
	if named < 400 {
		t.Errorf("%d ranks were named in all, want most of those in groups of three or more", named)
	}
}

// BenchmarkJudge unpacks, joins and judges the summaries of a hung job, with 8 ranks on a node.
func BenchmarkJudge(b *testing.B) {
	for _, data := range []int{32, 128} {
		j := newJob(8, data, 16)
		const culprit = 1234
		j.stopsAt[culprit] = 2 * len(j.programs[culprit]) / simulatedSteps
		packed := packNodes(b, j.snapshot(rand.New(rand.NewPCG(1, 0)), 3))
		b.Run(fmt.Sprint(len(j.programs), "-ranks"), func(b *testing.B) {
			for b.Loop() {
				nodes := make([]ranks.Node, len(packed))
				for i := range packed {
					if err := wire.Unpack(packed[i], &nodes[i].Summary); err != nil {
						b.Fatal(err)
					}
				}
				snapshot := ranks.Join(nodes)
				wantVerdict(b, Judge(snapshot, Patience(snapshot)), spec.CauseHang, culprit, "")
			}
		})
	}
}

func packNodes(b *testing.B, snapshot ranks.Snapshot) (packed [][]byte) {
	var stack []spec.StackFrame
	for line := range 30 {
		stack = append(stack, spec.StackFrame{File: "/opt/env/lib/python3.12/site-packages/torch/nn/modules/module.py", Line: line, Function: "forward"})
	}
	for node := range slices.Chunk(snapshot.Ranks, 8) {
		summary := wire.NodeSummary{Stacks: [][]spec.StackFrame{stack}}
		for _, rank := range node {
			rank.Stack = 1
			summary.Ranks = append(summary.Ranks, rank.RankReport)
		}
		bytes, err := wire.Pack(summary)
		if err != nil {
			b.Fatal(err)
		}
		packed = append(packed, bytes)
	}
	return packed
}
