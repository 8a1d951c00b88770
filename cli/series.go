package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"ringside/client"
	"ringside/spec"
)

// mostSeries is how many series a table lists, unless a filter chooses them.
const mostSeries = 32

// filterHint is the flag that lists the series which a table leaves out.
const filterHint = "--series TEXT lists those with TEXT in their names"

func writeSeries(ctx context.Context, w io.Writer, c *client.Client, run spec.Run, filter string) error {
	metrics, err := c.Metrics(ctx, run.ID, client.MetricQuery{Rank: new(-1), Attempt: run.Attempt, MaxPoints: 2})
	if err != nil {
		return err
	}
	printSeries(w, metrics.Series, filter)
	return nil
}

// printSeries lists the series whose names have the filter in them. Without one, it sums up those that do not fit.
func printSeries(w io.Writer, series []spec.Series, filter string) {
	series = slices.DeleteFunc(slices.Clone(series), func(s spec.Series) bool {
		return len(s.Points) == 0 || !strings.Contains(strings.ToLower(s.Name), strings.ToLower(filter))
	})
	if len(series) == 0 {
		if filter != "" {
			fmt.Fprintf(w, "no series has %q in its name\n", filter)
		}
		return
	}
	var rest []spec.Series
	if filter == "" && len(series) > mostSeries {
		sortSmallGroupsFirst(series)
		series, rest = series[:mostSeries], series[mostSeries:]
	}
	fmt.Fprintln(w)
	t := newTable(w)
	t.row("SERIES", "FIRST", "LAST", "AT STEP", "FROM")
	for _, s := range series {
		first := s.Points[0]
		last := s.Points[len(s.Points)-1]
		t.row(s.Name, fmt.Sprintf("%.6g", first.Value), fmt.Sprintf("%.6g", last.Value), last.Step, describeOrigin(s))
	}
	t.flush()
	if len(rest) > 0 {
		fmt.Fprintf(w, "and %d more%s; %s\n", len(rest), printable(describeGroups(rest)), filterHint)
	}
}

func describeOrigin(s spec.Series) string {
	if s.Probe {
		return "probe"
	}
	source := cmp.Or(string(s.Source), "-")
	if s.FromRank != nil {
		return fmt.Sprintf("%s, rank %d", source, *s.FromRank)
	}
	return source
}

// groupOf is a name up to its first slash or, failing that, its first dot or underscore.
func groupOf(name string) string {
	end := strings.IndexByte(name, '/')
	if end < 0 {
		end = strings.IndexAny(name, "._")
	}
	if end < 0 {
		return name
	}
	return name[:end+1]
}

func groupSizes(series []spec.Series) map[string]int {
	sizes := map[string]int{}
	for _, s := range series {
		sizes[groupOf(s.Name)]++
	}
	return sizes
}

// sortSmallGroupsFirst keeps a series for each layer from hiding the loss and the evaluations.
func sortSmallGroupsFirst(series []spec.Series) {
	sizes := groupSizes(series)
	weight := func(s spec.Series) int {
		if s.Name == spec.SeriesLoss {
			return 0
		}
		return sizes[groupOf(s.Name)]
	}
	slices.SortFunc(series, func(a, b spec.Series) int {
		return cmp.Or(cmp.Compare(weight(a), weight(b)), cmp.Compare(a.Name, b.Name))
	})
}

// describeGroups names the largest groups, as in " (2000 in layers/*)".
func describeGroups(series []spec.Series) string {
	const most = 3
	sizes := groupSizes(series)
	groups := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Or(cmp.Compare(sizes[b], sizes[a]), cmp.Compare(a, b)) })
	var parts []string
	for _, group := range groups[:min(len(groups), most)] {
		if sizes[group] > 1 {
			parts = append(parts, fmt.Sprintf("%d in %s*", sizes[group], group))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}
