package runlog

import (
	"cmp"
	"slices"
	"strconv"

	"ringside/formats/trainlog"
	"ringside/spec"
	"ringside/wire"
)

// UnknownRank is the world rank of a point whose line or record states none.
const UnknownRank = wire.UnknownRank

// CompareOrigins puts first the origin that should have a curve: the better source, then the better name of
// the loss, and then the lower rank. Within a process, values that state no rank come first, since
// one rank usually reports for all in that way.
func CompareOrigins(a, b wire.Origin) int {
	if a == b {
		return 0
	}
	return cmp.Or(
		cmp.Compare(placeOfName(a), placeOfName(b)),
		cmp.Compare(placeOfSteps(a), placeOfSteps(b)),
		cmp.Compare(placeOfSource(a.Source), placeOfSource(b.Source)),
		compareAliases(a.Alias, b.Alias),
		compareLanes(a, b),
	)
}

// compareLanes is [CompareReporters], except that a task of srun goes on with the curve of the same task in the step before.
// Tasks also come before their script, which may print a part of their output again.
func compareLanes(a, b wire.Origin) int {
	if a.Lane == 0 || b.Lane == 0 {
		return cmp.Or(cmp.Compare(b.Lane, a.Lane), CompareReporters(a, b))
	}
	a.Process = a.Task
	b.Process = b.Task
	return cmp.Or(cmp.Compare(a.Lane, b.Lane), CompareReporters(a, b))
}

// CompareReporters orders origins by who reported, whatever the source.
func CompareReporters(a, b wire.Origin) int {
	return cmp.Or(
		cmp.Compare(a.Process, b.Process),
		cmp.Compare(a.WorldRank, b.WorldRank),
		cmp.Compare(len(a.Label), len(b.Label)), // "default2" comes before "default10"
		cmp.Compare(a.Label, b.Label),
	)
}

// placeOfName puts first the values that the user gave to Ringside under this very name. So a posted mean_loss does not replace a recorded loss.
func placeOfName(from wire.Origin) int {
	if from.Alias == "" && placeOfSource(from.Source) <= placeOfSource(spec.SourcePattern) {
		return 0
	}
	return 1
}

// placeOfSteps puts a library's values whose steps were only counted among the printed ones whose steps were inferred.
func placeOfSteps(from wire.Origin) int {
	if from.Counted {
		return placeOfSource(spec.SourceInferred)
	}
	return placeOfSource(from.Source)
}

// placeOfSource puts a source that this build does not know last.
func placeOfSource(source spec.Source) int {
	if place := slices.Index(spec.Sources, source); place >= 0 {
		return place
	}
	return len(spec.Sources)
}

func compareAliases(a, b string) int {
	if a == b || a == "" || b == "" {
		return cmp.Compare(a, b)
	}
	return cmp.Or(cmp.Compare(trainlog.LossConfidence(b), trainlog.LossConfidence(a)), cmp.Compare(a, b))
}

// InProcess completes an origin with the process in whose output it was found. Where
// a process is itself a world rank, all its values are that rank's, whatever they state.
func InProcess(from wire.Origin, process int, s *spec.Spec) wire.Origin {
	from.Process = process
	if s.HasLauncher() && s.Ranks() > 1 || from.WorldRank == process {
		return from
	}
	if from.WorldRank != UnknownRank { // It has started ranks of its own, whose values must not mix.
		from.Label = "rank" + strconv.Itoa(from.WorldRank)
	}
	from.WorldRank = process
	return from
}

// InTask is [InProcess] for a process that may be one of srun's tasks. Values that state no rank are then the task's, if that is a world rank.
func InTask(from wire.Origin, process int, task *wire.Task, s *spec.Spec) wire.Origin {
	if task == nil {
		return InProcess(from, process, s)
	}
	from.Process = process
	from.Lane = task.Lane
	from.Task = task.ID
	if rank := task.WorldRank(); rank != nil && from.WorldRank == UnknownRank && from.Label == "" {
		from.WorldRank = *rank
	}
	return from
}

// AsLoss gives the origin under which a value of another name also goes into [spec.SeriesLoss], if it is the training loss.
func AsLoss(name string, from wire.Origin) (wire.Origin, bool) {
	from.Alias = name
	return from, name != spec.SeriesLoss && trainlog.LossConfidence(name) > 0
}

func rankOrNil(worldRank int) *int {
	if worldRank == UnknownRank {
		return nil
	}
	return new(worldRank)
}
