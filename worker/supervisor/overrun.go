package supervisor

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"ringside/spec"
	"ringside/worker/memwatch"
	"ringside/worker/proc"
)

// overrun is an allocation that has passed its limit on memory.
type overrun struct {
	// used is 0 if the kernel stopped it at the limit.
	used spec.Memory
	look *look // nil if no process was seen
}

// look describes the largest of an allocation's processes.
type look struct {
	process proc.Process
	held    spec.Memory
	// runnerUp is what the next largest held.
	runnerUp spec.Memory
	// top is the pid of the supervisor's child that it is, or descends from.
	top  int
	rank *int // in the training job
}

// describe reuses what an earlier look found out, if the same program is still the largest.
func (l *limiter) describe(usage memwatch.Usage, earlier *look) *look {
	var seen look
	largest := 0
	for pid, held := range usage {
		seen.runnerUp = max(seen.runnerUp, min(held, seen.held))
		if held > seen.held {
			largest = pid
			seen.held = held
		}
	}
	p, err := proc.Find(largest)
	if err != nil {
		return nil
	}
	seen.process = p
	if earlier != nil && earlier.process.ID == p.ID && earlier.process.Name == p.Name {
		seen.top = earlier.top
		seen.rank = earlier.rank
		return &seen
	}
	seen.top = p.PID
	for _, ancestor := range p.Ancestors() {
		if ancestor.PID == os.Getpid() {
			break
		}
		seen.top = ancestor.PID
	}
	seen.rank = l.worldRank(p.ID)
	return &seen
}

func (l *limiter) hasLauncher() bool { return (&spec.Spec{Launch: l.Launch}).HasLauncher() }

func (l *limiter) worldRank(id proc.ID) *int {
	if l.hasLauncher() {
		return id.LaunchedRank(l.WorldSize)
	}
	if rank, err := strconv.Atoi(id.Variable("RANK")); err == nil && rank >= 0 && rank < l.WorldSize {
		return &rank
	}
	return nil
}

// explain words an overrun. The cause names a rank only if no other can have been over its own part of the limit.
func (l *limiter) explain(o overrun) *spec.Cause {
	limit := fmt.Sprintf("its limit of %v", l.Memory)
	if l.RankMemory > 0 && l.RankMemory < l.Memory {
		limit += fmt.Sprintf(" (%v for each of %d ranks)", l.RankMemory, l.Memory/l.RankMemory)
	}
	cause := &spec.Cause{
		Code:     spec.CauseHostOOM,
		Evidence: fmt.Sprintf("the run used %v of memory on this node, over %s", o.used, limit),
		Advice:   "Raise memory in the spec, which is for each rank. Or use less: look for a leak, and use fewer data loader workers or load less data at once.",
	}
	if o.used.String() == l.Memory.String() {
		cause.Evidence = "the run's memory on this node went just over " + limit
	}
	holds := "held"
	if o.used == 0 {
		cause.Evidence = fmt.Sprintf("the run's memory on this node reached %s, and the kernel killed a process", limit)
		holds = "was last seen with"
	}
	// A leak may come and go between two looks, and the largest process of the last one then tells nothing.
	if o.look == nil || o.used == 0 && o.look.held < l.RankMemory/4 {
		return cause
	}
	owner, rank, process := l.owner(o.look)
	cause.Evidence += fmt.Sprintf("; the largest process, %s (pid %d%s), %s %v", o.look.process.Name, o.look.process.PID, owner, holds, o.look.held)
	standsOut := o.look.held > l.RankMemory && o.look.runnerUp <= l.RankMemory
	if standsOut || l.Memory == l.RankMemory {
		cause.WorldRank = rank
		cause.Rank = process
	}
	return cause
}

// owner says whose the largest process is: in words, as a world rank, and as the number of a process.
func (l *limiter) owner(seen *look) (words string, rank, process *int) {
	rank = seen.rank
	switch top := l.children[seen.top]; {
	case top != nil && top.execSession && top.noSignal: // Those of a launcher's ssh get the spec's signal, and run ranks.
		return ", in an exec session", nil, nil
	case !l.hasLauncher():
		if top != nil {
			rank = new(top.status.ID)
		}
		process = rank
	case l.Launch == spec.LaunchPerNode && top != nil && rank != nil:
		process = new(top.status.ID)
	}
	if rank == nil {
		return "", nil, nil
	}
	return fmt.Sprintf(", of rank %d", *rank), rank, process
}

// endOverrun kills every process. They get no grace, in which a leak would go on.
func (s *supervisor) endOverrun(found *overrun) {
	if found == nil || s.limiter.enforced {
		return
	}
	s.limiter.enforced = true
	cause := s.limiter.explain(*found)
	cause.Evidence = s.mask(cause.Evidence)
	if s.kill == nil {
		s.journal.add(Record{Cause: cause})
	} else { // It was ending already, for another reason.
		s.journal.add(Record{Warning: cause})
	}
	s.stopped = true
	s.saving.search = nil
	s.saving.term = nil
	s.kill = time.After(0)
}
