package worker

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/launch"
	"ringside/worker/rsh"
	"ringside/worker/supervisor"
)

// markerVariable is how an allocation's processes are found if their supervisor dies.
const markerVariable = "RINGSIDE_SHARE"

// marker holds the worker's id, since several workers on one machine may have shares of one attempt.
func (s *allocation) marker() string { return s.w.folder.workerID + "/" + s.id }

// withoutCredentials drops the variables that hold our secrets, by name or by value.
func withoutCredentials(environ []string, token string) []string {
	return slices.DeleteFunc(environ, func(entry string) bool {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "RINGSIDE_TOKEN", "RINGSIDE_ADMIN_TOKEN", "RINGSIDE_WORKER_TOKEN", "RINGSIDE_DB", "RINGSIDE_SECRETS_KEY", "RINGSIDE_WEBHOOK_SECRET":
			return true
		default:
			return strings.Contains(value, token)
		}
	})
}

// environment sets what is laid over the worker's own for one process, and what under it.
func (s *allocation) environment(want *wire.Allocation, p wire.Process, as *account, planned *supervisor.Process) error {
	for _, rank := range want.Processes {
		if p.Role == wire.RoleExec && rank.ID == p.Rank {
			p = rank
		}
	}
	set, defaults, err := launch.Environment(want, p, s.launchNode())
	if err != nil {
		return err
	}
	env := map[string]string{"PWD": planned.Dir}
	if as != nil {
		env["HOME"], env["USER"], env["LOGNAME"] = as.home, as.name, as.name
	}
	for _, layer := range []map[string]string{want.Spec.Env, want.Secrets, set} {
		maps.Copy(env, layer)
	}
	env["RINGSIDE_ARTIFACTS"], env[markerVariable] = s.path(artifactsFolder), s.marker()
	if want.RunDir != "" {
		env["RINGSIDE_RUN_DIR"] = want.RunDir
	}
	if want.Spec.Launch == spec.LaunchLeader {
		env["PATH"], env[rsh.SocketVariable] = s.path(binFolder)+":"+cmp.Or(env["PATH"], os.Getenv("PATH")), s.path(relaySocket)
		if s.ownsCommonWorkDir() {
			env["PWD"] = s.commonWorkDir()
		}
	}
	if want.Spec.StallTimeout > 0 && !want.Spec.BuiltIn() {
		s.recorderDefaults(defaults)
	}
	planned.Env, planned.Defaults = env, defaults
	return nil
}
