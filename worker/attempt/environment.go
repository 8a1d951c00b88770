package attempt

import (
	"cmp"
	"maps"
	"os"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/launch"
	"ringside/worker/rsh"
	"ringside/worker/supervisor"
)

// markerVariable is how an allocation's processes are found if their supervisor dies.
const markerVariable = "RINGSIDE_SHARE"

// marker includes the worker's id, since several workers on one machine may have allocations of one attempt.
func (a *Allocation) marker() string { return a.node.Folder.WorkerID + "/" + a.id }

// markerEntry is the marker as NAME=VALUE.
func (a *Allocation) markerEntry() string { return markerVariable + "=" + a.marker() }

// environment sets a process's Env, which overrides the worker's own environment, and its Defaults, which don't.
func (a *Allocation) environment(want *wire.Allocation, p wire.Process, as *account, planned *supervisor.Process) error {
	for _, rank := range want.Processes {
		if p.Role == wire.RoleExec && rank.ID == p.Rank {
			p = rank
		}
	}
	set, defaults, err := launch.Environment(want, p, a.launchNode())
	if err != nil {
		return err
	}
	env := map[string]string{"PWD": planned.Dir}
	if as != nil {
		env["HOME"] = as.home
		env["USER"] = as.name
		env["LOGNAME"] = as.name
	}
	for _, layer := range []map[string]string{want.Spec.Env, want.Secrets, set} {
		maps.Copy(env, layer)
	}
	env["RINGSIDE_ARTIFACTS"] = a.path(artifactsFolder)
	env[markerVariable] = a.marker()
	if want.RunDir != "" {
		env["RINGSIDE_RUN_DIR"] = want.RunDir
	}
	if want.Spec.Launch == spec.LaunchLeader {
		env["PATH"] = a.path(binFolder) + ":" + cmp.Or(env["PATH"], os.Getenv("PATH"))
		env[rsh.SocketVariable] = a.path(relaySocket)
		if a.ownsCommonWorkDir() {
			env["PWD"] = a.commonWorkDir()
		}
	}
	if want.Spec.EndsStandstills() && !want.Spec.BuiltIn() {
		a.recorderDefaults(defaults)
	}
	planned.Env = env
	planned.Defaults = defaults
	return nil
}
