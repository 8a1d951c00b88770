package drills

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
)

// The targets for naming a fault. The table counts the drills that miss them, but no test fails for it, since the machine may be busy.
const (
	hangTarget      = 15 * time.Second
	paceTarget      = 30 * time.Second
	paceTargetSteps = 100
)

// row is one graded drill.
type row struct {
	session  *session
	drill    *drill
	outcome  outcome
	decisive sighting
}

func (r row) took() time.Duration { return r.decisive.at.Sub(r.drill.strike.time()) }

func (r row) isLate() bool {
	switch r.drill.family {
	case hangs:
		return r.took() > hangTarget
	case paces:
		return r.took() > paceTarget || r.drill.steps > paceTargetSteps
	default:
		return false
	}
}

// table collects the rows of all sessions.
type table struct {
	mu   sync.Mutex
	rows []row
}

func (t *table) add(r row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.rows = append(t.rows, r)
}

func (t *table) count(want outcome) int {
	return countRows(t.rows, func(r row) bool { return r.outcome == want })
}

func countRows(rows []row, matches func(row) bool) int {
	count := 0
	for _, r := range rows {
		if matches(r) {
			count++
		}
	}
	return count
}

// String has a line for each drill, and then the totals by script and by fault.
func (t *table) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	slices.SortStableFunc(t.rows, func(a, b row) int { return cmp.Compare(a.session.label, b.session.label) })
	fmt.Fprintln(w, "run\tpy-spy\tfault\theartbeat\trank\tstep\toutcome\tseconds\tsteps\twithdrawn after")
	for _, r := range t.rows {
		fmt.Fprintln(w, r.line())
	}
	t.writeTotals(w, "script", func(r row) string { return r.session.script })
	t.writeTotals(w, "fault", func(r row) string { return r.drill.name })
	fmt.Fprintln(w, totals("all", t.rows))
	_ = w.Flush() // A strings.Builder cannot fail.

	noLine := countRows(t.rows, func(r row) bool { return r.outcome == right && r.drill.unreadable })
	fmt.Fprintf(&text, "%d of the right ones give only the line where the rank was last seen, since it was stopped and had no py-spy.\n", noLine)
	return text.String()
}

func (r row) line() string {
	d := r.drill
	seconds, steps, withdrawal := "-", "-", "-"
	if r.outcome != unnamed {
		seconds = fmt.Sprintf("%.1f", r.took().Seconds())
	}
	if d.family != hangs {
		steps = fmt.Sprint(d.steps)
	}
	if d.withdrawal > 0 {
		withdrawal = fmt.Sprintf("%.1f", d.withdrawal.Seconds())
	}
	return fmt.Sprintf("%s\t%t\t%s\t%t\t%d\t%d\t%s\t%s\t%s\t%s",
		r.session.label, r.session.pySpy, d.name, d.order.Heartbeat, d.order.Rank, d.strike.Step, r.outcome, seconds, steps, withdrawal)
}

func (t *table) writeTotals(w *tabwriter.Writer, heading string, keyOf func(row) string) {
	groups := map[string][]row{}
	for _, r := range t.rows {
		groups[keyOf(r)] = append(groups[keyOf(r)], r)
	}
	fmt.Fprintf(w, "\n%s\tdrills\tright\tincomplete\tno name\twrong\tmedian s\tmost s\tmost steps\tover target\n", heading)
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		fmt.Fprintln(w, totals(key, groups[key]))
	}
}

// totals counts the outcomes, and gives the times of the right ones.
func totals(key string, rows []row) string {
	counts := map[outcome]int{}
	var times []time.Duration
	var mostSteps int64
	for _, r := range rows {
		counts[r.outcome]++
		if r.outcome == right {
			times = append(times, r.took())
			mostSteps = max(mostSteps, r.drill.steps)
		}
	}
	line := fmt.Sprintf("%s\t%d\t%d\t%d\t%d\t%d", key, len(rows), counts[right], counts[incomplete], counts[unnamed], counts[wrong])
	if len(times) == 0 {
		return line + "\t-\t-\t-\t-"
	}
	slices.Sort(times)
	late := countRows(rows, func(r row) bool { return r.outcome == right && r.isLate() })
	return fmt.Sprintf("%s\t%.1f\t%.1f\t%d\t%d", line, times[len(times)/2].Seconds(), slices.Max(times).Seconds(), mostSteps, late)
}
