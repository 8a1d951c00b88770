package lifecycle

import (
	"slices"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// warnOfWorkerWithoutTensorBoard is for a run that names folders of event files.
func warnOfWorkerWithoutTensorBoard(run *store.Run, nodes []*store.Node) {
	const evidence = "its worker is too old to read TensorBoard's files"
	old := slices.IndexFunc(nodes, func(n *store.Node) bool { return n.Revision < wire.RevisionProbe })
	warned := slices.ContainsFunc(run.Warnings, func(w spec.Cause) bool { return w.Evidence == evidence })
	if len(run.Spec.TensorBoard) == 0 || old < 0 || warned {
		return
	}
	run.Warnings = append(run.Warnings, spec.Cause{
		Code:     spec.CauseOldWorker,
		Node:     nodes[old].Name,
		Attempt:  run.Attempt,
		Evidence: evidence,
		Advice:   "Upgrade ringside on every node. Until then, read the files with `ringside import`.",
	})
}
