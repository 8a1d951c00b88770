package attempt

import (
	"cmp"
	"maps"
	"os"
	"strconv"
	"strings"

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

// findRank finds a process that the run began with, if this node has it.
func findRank(want *wire.Allocation, rank int) (_ wire.Process, found bool) {
	for _, p := range want.Processes {
		if p.ID == rank && !isExecSession(p) {
			return p, true
		}
	}
	return wire.Process{}, false
}

// environment sets a process's Env, which overrides the worker's own environment, and its Defaults, which don't.
func (a *Allocation) environment(want *wire.Allocation, p wire.Process, as *account, planned *supervisor.Process) error {
	if rank, found := findRank(want, p.Rank); found && p.Role == wire.RoleExec {
		p = rank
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
	if want.Spec.CPUs > 0 {
		env["OMP_NUM_THREADS"] = strconv.Itoa(want.Spec.CPUs)
	}
	submitted := submitEnv(want, as)
	planned.Private = privateNames(submitted, want.Spec.Env, want.Secrets, set)
	for _, layer := range []map[string]string{submitted, want.Spec.Env, want.Secrets, set} {
		maps.Copy(env, layer)
	}
	a.addOwnVariables(want, env)
	if want.Spec.Launch == spec.LaunchLeader {
		env["PATH"] = a.path(binFolder) + ":" + cmp.Or(env["PATH"], os.Getenv("PATH"))
		env[rsh.SocketVariable] = a.path(relaySocket)
		if a.ownsCommonWorkDir() {
			env["PWD"] = a.commonWorkDir()
		}
	}
	if err := a.addJobVariables(want, as, env); err != nil {
		return err
	}
	if want.Spec.EndsStandstills() && !want.Spec.BuiltIn() {
		a.recorderDefaults(defaults)
	}
	planned.Env = env
	planned.Defaults = defaults
	return nil
}

// addOwnVariables sets the variables that every process of the allocation gets, whoever starts it.
func (a *Allocation) addOwnVariables(want *wire.Allocation, env map[string]string) {
	env["RINGSIDE_ARTIFACTS"] = a.path(artifactsFolder)
	env[markerVariable] = a.marker()
	if want.RunDir != "" {
		env["RINGSIDE_RUN_DIR"] = want.RunDir
	}
}

// variable is the value that the spec or the worker gives a process.
func (a *Allocation) variable(planned *supervisor.Process, name string) string {
	if value, set := planned.Env[name]; set {
		return value
	}
	for _, entry := range a.node.Env {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}
