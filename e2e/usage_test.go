package e2e

import (
	"testing"

	"ringside/internal/testcluster"
	"ringside/spec"
)

func TestTheCommandLineShowsUsageAndTheQueue(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, testcluster.Options{Workers: 1, Slots: 2})
	failed := c.Finish(c.Submit("{kind: command, command: 'exit 3', tags: [sweep]}"), spec.Failed)
	testcluster.Must(0, c.Client.DeleteRun(t.Context(), failed.ID))(t)
	wantText(t, c.MustRun("usage", "--by", "tag"), "SLOT-HOURS", "sweep", "100.0%")
	wantText(t, c.MustRun("usage", "--by", "tag", "--csv"), "tag,runs,slot_hours,lost_slot_hours,lost_share\nsweep,1,")
	wantText(t, c.Run("usage", "--from", "2026-03-02", "--to", "2026-03-01").Stderr, "is after to")

	const pinned = "{kind: command, command: sleep 1000, hosts: [node-1], ranks_per_node: 2, grace: 0s, "
	c.AwaitState(c.Submit(pinned+"timeout: 10h30m}"), spec.Running)
	c.Submit(pinned + "name: next, timeout: 5h}")
	wantText(t, c.MustRun("ls", "--state", "queued"), "POSITION", "next", "in 10h")
}
