package attempt

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/archive"
	"ringside/worker/datadir"
)

// unpack fills the new folder dir from an uploaded archive. It starts from what the run's last attempt on this node left of that folder.
func (a *Allocation) unpack(ctx context.Context, want *wire.Allocation, field, file, dir string, as *account) error {
	// Giving files to another account is safe only in a folder that the account has never had.
	intact, whole := a.node.Unpacked.Take(unpackedKey(want, dir), dir, as != nil)
	if intact == nil {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return err
		}
	}
	if !whole {
		limits := archive.Limits{Bytes: spec.MaxFolderBytes, Entries: spec.MaxFolderEntries}
		if err := archive.Unpack(ctx, file, dir, limits, intact); err != nil {
			return &spec.Cause{Code: spec.CauseBadInput, Evidence: fmt.Sprintf("cannot unpack %s: %v", field, err),
				Advice: "Upload a folder as a tar.gz of relative names, and keep large data on shared storage. Check the space in the worker's data folder."}
		}
		if err := as.own(dir); err != nil {
			return err
		}
	}
	if !mayStartAgain(want) {
		return nil
	}
	if listing, err := datadir.List(dir); err == nil { // Without it, the next attempt unpacks afresh.
		a.unpacked[dir] = listing
	}
	return nil
}

func mayStartAgain(want *wire.Allocation) bool {
	return want.RunKey != "" && (want.Spec.MaxRestarts > 0 || want.Spec.Preemptible || want.Spec.Requeue)
}

func unpackedKey(want *wire.Allocation, dir string) string {
	return want.RunKey + "/" + filepath.Base(dir)
}

// keepUnpacked leaves the unpacked folders to the run's next attempt, unless the ranks ended well. Their files must be saved by now.
func (a *Allocation) keepUnpacked() {
	want := a.current()
	if len(a.unpacked) == 0 || !want.Stop && !a.hasFailed() {
		return
	}
	for dir, listing := range a.unpacked {
		a.node.Unpacked.Put(unpackedKey(want, dir), dir, listing)
	}
}
