package lifecycle

import (
	"testing"

	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

func TestARunThatNamesEventFoldersIsWarnedOnceOfAnOldWorker(t *testing.T) {
	nodes := []*store.Node{{Name: "new", Revision: wire.Revision}, {Name: "old", Revision: wire.RevisionKeep}}
	run := &store.Run{}
	warnOfWorkerWithoutTensorBoard(run, nodes)
	run.Spec.TensorBoard = []string{"logs"}
	warnOfWorkerWithoutTensorBoard(run, nodes[:1])
	if len(run.Warnings) > 0 {
		t.Fatalf("with no folder, or no old worker, got the warnings %+v", run.Warnings)
	}
	warnOfWorkerWithoutTensorBoard(run, nodes)
	warnOfWorkerWithoutTensorBoard(run, nodes)
	if len(run.Warnings) != 1 || run.Warnings[0].Code != spec.CauseOldWorker || run.Warnings[0].Node != "old" {
		t.Errorf("got the warnings %+v, want one of the old node", run.Warnings)
	}
}
