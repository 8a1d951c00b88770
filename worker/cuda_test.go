package worker

import (
	"os"
	"path/filepath"
	"testing"

	"ringside/spec"
	"ringside/wire"
)

func TestCUDARankNeverFallsBackToTheCPU(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	cuda := func(id string) wire.Allocation {
		allocation := builtIn(id, "true")
		allocation.Device = spec.DeviceCUDA
		allocation.Slots = nil
		allocation.Processes[0].Slots = nil
		return allocation
	}
	n := startNode(t)
	wantExits(t, n.run(cuda("absent")))
	n.stop() // the cause outlasts the worker that found it
	n.start()
	wantCause(t, n.awaitDone("absent").Cause, spec.CauseMissingLibrary, "ringside-cuda")

	program := "#!/bin/sh\n[ $1 = rank ] && [ -s $2 ] && echo \"$0: error while loading shared libraries: libcuda.so.1: cannot open\" >&2\nexit 127"
	if err := os.WriteFile(filepath.Join(bin, "ringside-cuda"), []byte(program), 0o700); err != nil {
		t.Fatal(err)
	}
	status := n.run(cuda("driverless"))
	wantExits(t, status, "127")
	wantCause(t, status.Processes[0].Exit.Cause, spec.CauseMissingLibrary, "libcuda.so.1")
}
