package lifecycle

import (
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

const adviceLostSignal = "Upgrade ringside on every node. Until then, save on SIGTERM, within the spec's grace."

// warnOfOldWorker names the first node whose worker is older than a revision. It does nothing if there is none, or if the run has that warning.
func warnOfOldWorker(run *store.Run, nodes []*store.Node, revision int, evidence, advice string) {
	old := slices.IndexFunc(nodes, func(n *store.Node) bool { return n.Revision < revision })
	warned := slices.ContainsFunc(run.Warnings, func(w spec.Cause) bool { return w.Evidence == evidence })
	if old < 0 || warned {
		return
	}
	run.Warnings = append(run.Warnings, spec.Cause{Code: spec.CauseOldWorker, Node: nodes[old].Name, Attempt: run.Attempt, Evidence: evidence, Advice: advice})
}

// warnOfWorkerWithoutKeep says that a node will delete what a run writes to an uploaded work folder.
func warnOfWorkerWithoutKeep(run *store.Run, nodes []*store.Node) {
	expectsFiles := run.Spec.KeepsFiles() && (run.Spec.Workdir != "" || run.Spec.Keep != nil) || run.RunDir != ""
	if !expectsFiles || slices.ContainsFunc(run.Warnings, hasCode(spec.CauseOldWorker)) {
		return
	}
	warnOfOldWorker(run, nodes, wire.RevisionKeep,
		"its worker is too old to keep the files of a work folder, or to set RINGSIDE_RUN_DIR",
		"Upgrade ringside on every node. Until then, write results to $RINGSIDE_ARTIFACTS or to shared storage.")
}

// warnOfWorkerWithoutProbe is for a run that sets probe or hang_timeout.
func warnOfWorkerWithoutProbe(run *store.Run, nodes []*store.Node) {
	asked := run.Spec.Probed() && (run.Spec.Probe != nil || run.Spec.HangTimeout > 0)
	if !asked {
		return
	}
	warnOfOldWorker(run, nodes, wire.RevisionProbe,
		"its worker is too old for the probe, so its ranks are not observed, and hang_timeout may never act",
		"Upgrade ringside on every node. Until then, use stall_timeout.")
}

// warnOfWorkerWithoutTensorBoard is for a run that names folders of event files.
func warnOfWorkerWithoutTensorBoard(run *store.Run, nodes []*store.Node) {
	if len(run.Spec.TensorBoard) == 0 {
		return
	}
	warnOfOldWorker(run, nodes, wire.RevisionProbe,
		"its worker is too old to read TensorBoard's files",
		"Upgrade ringside on every node. Until then, read the files with `ringside import`.")
}

// warnOfWorkerWithoutSignal is for a run with a signal.
func warnOfWorkerWithoutSignal(run *store.Run, nodes []*store.Node) {
	if run.Spec.Signal == nil {
		return
	}
	warnOfOldWorker(run, nodes, wire.RevisionHealing,
		"its worker is too old to send the spec's signal, so the ranks there get only SIGTERM", adviceLostSignal)
}
