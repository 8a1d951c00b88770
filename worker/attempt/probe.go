package attempt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"ringside/wire"
	"ringside/worker/supervisor"
)

// placeProbe makes the probes' folder, if the ranks get the probe. An older server could neither use nor turn off its reports.
//
// Ranks reach the probe through a link in the allocation's folder. A launcher may pass that path on
// to another node, where it leads to that worker's own release of the probe.
func (a *Allocation) placeProbe(_ context.Context, want *wire.Allocation, as *account) error {
	if !want.Spec.Probed() || a.owner.ServerRevision() < wire.RevisionProbe {
		return nil
	}
	installed, err := a.node.Probe.Path()
	if err != nil {
		return fmt.Errorf("install the probe: %w", err)
	}
	return errors.Join(os.Symlink(installed, a.path(probeLink)), os.Mkdir(a.path(probeFolder), 0o700), as.own(a.path(probeFolder)))
}

// probed reports whether the ranks get the probe. It goes by the folder, since an earlier worker may have prepared it.
func (a *Allocation) probed() bool {
	_, err := os.Lstat(a.path(probeLink))
	return err == nil
}

// planProbe gives the probe to a process that may be a rank, or may start some.
func (a *Allocation) planProbe(p wire.Process, as *account, planned *supervisor.Process) error {
	link := a.path(probeLink)
	if p.Role == wire.RoleExec || p.Role == wire.RoleReader || !a.probed() || strings.Contains(link, ":") {
		return nil
	}
	if own := a.variable(planned, "PYTHONPATH"); own != "" { // An empty entry would stand for the current folder.
		link += ":" + own
	}
	planned.ProbeSteps = a.path("steps-" + strconv.Itoa(p.ID))
	planned.ProbeLogged = a.path("logged-" + strconv.Itoa(p.ID))
	planned.Env["PYTHONPATH"] = link
	planned.Env[wire.ProbeFolderVariable] = a.path(probeFolder)
	planned.Env[wire.ProbeStepsVariable] = planned.ProbeSteps
	planned.Env[wire.ProbeLoggedVariable] = planned.ProbeLogged
	delete(planned.Defaults, oldRecorderSizeVariable) // The probe sets it for the releases that need it.
	if a.variable(planned, oldRecorderSizeVariable) == "" {
		planned.Defaults[recorderSizeVariable] = recorderEntries
	}
	if as == nil { // With the worker's account, a probe makes the files when it needs them.
		return nil
	}
	return errors.Join(as.touch(planned.ProbeSteps), as.touch(planned.ProbeLogged))
}
