package hang

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"ringside/spec"
	"ringside/wire"
)

const (
	// mostListed bounds the ranks and the calls that evidence lists.
	mostListed = 3
	// mostRunes bounds a name that comes from a rank.
	mostRunes = 100

	adviceStacks  = "See where each rank stands with `ringside stacks`. A long evaluation or save looks the same, and needs no action."
	adviceHoldsUp = "Find what holds this rank up. A long evaluation or save looks the same, and needs no action. hang_timeout ends an attempt that waits too long."
	adviceHeldUp  = "Find what held this rank up. If it was only slow, as in a long evaluation or save, raise the timeout."
)

// heldUpBy names the culprit.
func (g *graph) heldUpBy(culprit *rank) *spec.Cause {
	cause := &spec.Cause{
		Code:     spec.CauseHang,
		Evidence: g.describeWaits(culprit) + "; " + g.describe(culprit),
		Advice:   g.advise(culprit),
	}
	culprit.Blame(cause)
	return cause
}

// endedEarly names a rank whose normal end made the others' calls fail.
func (g *graph) endedEarly(culprit *rank, failed int) *spec.Cause {
	cause := &spec.Cause{
		Code:     spec.CauseHang,
		Evidence: fmt.Sprintf("%s without making a call that others had made, and %s failed", g.describe(culprit), spec.Count(failed, "rank")),
		Advice:   g.advise(culprit),
	}
	culprit.Blame(cause)
	return cause
}

func (g *graph) advise(culprit *rank) string {
	switch {
	case g.hasEnded(culprit):
		return "Every rank must make the same collectives before it ends. Look for an early exit, or for ranks with different numbers of batches."
	case culprit.Liveness == wire.Stopped:
		return "A signal or a debugger has stopped its process. Continue it with SIGCONT, or cancel the run."
	case culprit.call != nil && !culprit.frozen():
		return "The others have finished that call. Check this rank's GPU and its node's network."
	case g.final:
		return adviceHeldUp
	}
	return adviceHoldsUp
}

// Conclude rewords the advice of a hang that has gone on to end its attempt, and so does need action.
func Conclude(cause *spec.Cause) {
	switch cause.Advice {
	case adviceHoldsUp:
		cause.Advice = adviceHeldUp
	case adviceStacks:
		cause.Advice = "See where each rank stood with `ringside stacks`. If they were only slow, as in a long evaluation or save, raise the timeout."
	}
}

// hasEnded reports whether a rank ended while the others needed it. At an attempt's end every process is gone.
func (g *graph) hasEnded(r *rank) bool {
	if g.final {
		return r.Ending == wire.EndedNormally
	}
	return r.Liveness == wire.Gone
}

func (g *graph) severalAbsent(absent []*rank) *spec.Cause {
	if !slices.ContainsFunc(absent, func(r *rank) bool { return !r.MayWait }) {
		return nil // They may all be waiting for their GPUs.
	}
	return &spec.Cause{Code: spec.CauseHang, Evidence: g.describeWaits(nil) + g.describeAbsent(absent), Advice: adviceStacks}
}

func (g *graph) unreported(t *trail) *spec.Cause {
	evidence := g.describeWaits(nil) + g.describeAbsent(t.roots)
	if len(t.stale) > 0 {
		evidence += fmt.Sprintf("; %s has not reported for %s", t.stale[0].Node, wholeSeconds(t.stale[0].Age))
	}
	if t.missing {
		evidence += "; " + g.describeMissing()
	}
	return &spec.Cause{
		Code:     spec.CauseHang,
		Evidence: evidence,
		Advice:   "No rank is named while some do not report. Check that they have started, and that their nodes are connected.",
	}
}

func (g *graph) duplicateRanks() *spec.Cause {
	return &spec.Cause{
		Code:     spec.CauseHang,
		Evidence: g.describeWaits(nil) + "; several processes have the same world rank, so nothing singles one out",
		Advice:   "Check that the launcher gives each process its own RANK, and the same WORLD_SIZE and MASTER_ADDR.",
	}
}

func (g *graph) describeMissing() string {
	count := g.worldSize - len(g.ranks)
	if count <= 0 {
		return "some members of the group do not report it"
	}
	first := 0
	for g.byWorldRank[first] != nil {
		first++
	}
	if count == 1 {
		return fmt.Sprintf("rank %d has not reported", first)
	}
	return fmt.Sprintf("rank %d and %s have not reported", first, spec.Count(count-1, "other"))
}

func (g *graph) describeAbsent(absent []*rank) string {
	var text strings.Builder
	for _, r := range absent[:min(len(absent), mostListed)] {
		text.WriteString("; " + g.describe(r))
	}
	if more := len(absent) - mostListed; more > 0 {
		fmt.Fprintf(&text, "; they also wait for %s", spec.Count(more, "more rank"))
	}
	return text.String()
}

// describe says what a rank does in place of joining the others.
func (g *graph) describe(r *rank) string {
	who := fmt.Sprintf("rank %d", r.WorldRank)
	lasted := wholeSeconds(r.still())
	place := r.place()
	if r.StackIsOld && place != "" {
		place = ", last seen" + place
	}
	switch {
	case g.hasEnded(r):
		return fmt.Sprintf("%s has ended%s", who, r.afterStep())
	case r.Liveness == wire.Stopped:
		return fmt.Sprintf("%s has been stopped for %s%s", who, lasted, place)
	case r.Liveness == wire.Spinning:
		return fmt.Sprintf("%s has been spinning with the GIL for %s%s", who, lasted, place)
	case r.frozen():
		return fmt.Sprintf("%s has been silent for %s%s", who, lasted, place)
	case r.call != nil:
		return fmt.Sprintf("%s has been in %s for %s%s", who, r.describeCall(), lasted, place)
	case g.final && r.place() != "":
		return fmt.Sprintf("%s did not come, and was last seen%s", who, r.place())
	case g.final:
		return who + " did not come"
	case place == "" || r.StackIsOld:
		return fmt.Sprintf("%s has made no call for %s%s", who, lasted, place)
	}
	return fmt.Sprintf("%s has been%s for %s", who, place, lasted)
}

func (r *rank) afterStep() string {
	if r.Step <= 0 {
		return ""
	}
	return " after step " + thousands(r.Step)
}

// place is such as " at data.py:88 in next_batch", or empty.
func (r *rank) place() string {
	frame := r.OwnFrame()
	if frame == nil {
		return ""
	}
	return fmt.Sprintf(" at %s:%d in %s", clip(path.Base(frame.File)), frame.Line, clip(frame.Function))
}

// describeWaits is such as "6 ranks wait in all_reduce 4,061, 1 in recv from rank 5". It leaves out one rank, which may be nil.
func (g *graph) describeWaits(except *rank) string {
	waiters := g.filter(func(r *rank) bool { return r != except && r.waits() })
	alike := partition(waiters, (*rank).describeCall)
	if len(alike) == 0 {
		return "no other rank waits"
	}
	verb := "wait"
	switch {
	case g.final:
		verb = "waited"
	case len(alike[0]) == 1:
		verb = "waits"
	}
	text := fmt.Sprintf("%s %s in %s", spec.Count(len(alike[0]), "rank"), verb, alike[0][0].describeCall())
	others := len(waiters) - len(alike[0])
	for _, part := range alike[1:min(len(alike), mostListed)] {
		text += fmt.Sprintf(", %d in %s", len(part), part[0].describeCall())
		others -= len(part)
	}
	if others > 0 {
		text += fmt.Sprintf(", %d in other calls", others)
	}
	return text
}

// describeCall is such as "all_reduce 4,061" or "recv from rank 5".
func (r *rank) describeCall() string {
	switch {
	case r.call == nil:
		return r.describeBlindWait()
	case r.call.Number > 0:
		return clip(r.call.Name) + " " + thousands(r.call.Number)
	case r.call.Peer == nil:
		return clip(r.call.Name) + " from any rank"
	case r.call.Name == "send":
		return fmt.Sprintf("send to rank %d", *r.call.Peer)
	}
	return fmt.Sprintf("%s from rank %d", clip(r.call.Name), *r.call.Peer)
}

// describeBlindWait goes by the stack: the public function of torch.distributed that the script called, or else the innermost.
func (r *rank) describeBlindWait() string {
	if len(r.Frames) == 0 || !r.Waiting && !r.Sampled {
		return "a collective"
	}
	function := r.Frames[0].Function
	for _, frame := range r.Frames {
		if strings.HasSuffix(frame.File, "/distributed_c10d.py") {
			function = frame.Function
		}
	}
	return clip(function)
}

// listRanks is such as "0, 1, 2, ...".
func listRanks(listed []*rank) string {
	var numbers []string
	for _, r := range listed[:min(len(listed), mostListed)] {
		numbers = append(numbers, strconv.Itoa(r.WorldRank))
	}
	if len(listed) > mostListed {
		numbers = append(numbers, "...")
	}
	return strings.Join(numbers, ", ")
}

func thousands(n int64) string { return humanize.Comma(n) }

func wholeSeconds(d time.Duration) string { return fmt.Sprintf("%.0f s", d.Seconds()) }

func clip(name string) string {
	if len(name) <= mostRunes {
		return name
	}
	return fmt.Sprintf("%.*s", mostRunes, name)
}
