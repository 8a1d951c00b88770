package cli

import (
	"fmt"
	"io"
	"time"

	"ringside/spec"
)

func writeGoodput(w io.Writer, g *spec.Goodput) {
	if g == nil {
		return
	}
	total := g.ProductiveSeconds + g.LostSeconds.Total()
	fmt.Fprintf(w, "\ngoodput %.1f%% of %s\n", 100*g.Ratio, spanOfSeconds(total))
	t := newTable(w)
	part := func(kind spec.SpanKind, seconds float64) {
		if seconds > 0 {
			t.row("  "+kind, spanOfSeconds(seconds), fmt.Sprintf("%.1f%%", 100*seconds/total))
		}
	}
	part(spec.SpanProductive, g.ProductiveSeconds)
	part(spec.SpanStarting, g.LostSeconds.Starting)
	part(spec.SpanHung, g.LostSeconds.Hung)
	part(spec.SpanRestarting, g.LostSeconds.Restarting)
	part(spec.SpanRepeated, g.LostSeconds.Repeated)
	part(spec.SpanFinishing, g.LostSeconds.Finishing)
	t.flush()
	if g.RepeatsUnknown {
		fmt.Fprintln(w, "  Repeated steps count as productive, since the steps do not show where it resumed. Print the global step with the loss.")
	}
	if advice := g.Checkpoint; advice != nil {
		fmt.Fprintf(w, "  A checkpoint every %s would lose least: a save takes %s, and it failed %s in %s of training.\n",
			spanOfSeconds(advice.IntervalSeconds), spanOfSeconds(advice.SaveSeconds),
			spec.Count(advice.Failures, "time"), spanOfSeconds(advice.SecondsBetweenFailures*float64(advice.Failures)))
	}
}

func spanOfSeconds(seconds float64) string {
	return span(time.Duration(seconds * float64(time.Second)))
}
