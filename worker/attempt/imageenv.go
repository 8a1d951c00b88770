package attempt

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/container"
	"ringside/worker/proc"
	"ringside/worker/supervisor"
)

// nodeOnlyVariables and those that start with nodeOnlyPrefixes name the node's programs and folders, so an image does not get the worker's.
var (
	nodeOnlyVariables = []string{"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CUDA_HOME", "TMPDIR", "SHELL", "BASH_ENV", "OLDPWD",
		"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"}
	nodeOnlyPrefixes = []string{"APPTAINER", "SINGULARITY", "CONDA_", "XDG_", "BASH_FUNC_", "SSL_CERT_"}
)

func isNodeOnly(name string) bool {
	return slices.Contains(nodeOnlyVariables, name) || slices.ContainsFunc(nodeOnlyPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// containerVariables puts the image's ENV above the worker's environment, and below the run's.
func (a *Allocation) containerVariables(want *wire.Allocation, use imageUse, planned *supervisor.Process, mounts []spec.Mount) container.Variables {
	v := container.Variables{Beneath: map[string]string{}, Above: maps.Clone(planned.Env), First: map[string]string{}}
	maps.Copy(v.Beneath, planned.Defaults)
	if want.Spec.Launch == spec.LaunchLeader { // A daemon that left its session would lose the image's files.
		v.Beneath["OMPI_MCA_orte_leave_session_attached"] = "1"
		v.Beneath["PRTE_MCA_prte_leave_session_attached"] = "1"
		// Each daemon then keeps its ssh, and mpirun's own limit is 128 of those.
		v.Beneath["OMPI_MCA_plm_rsh_num_concurrent"] = strconv.Itoa(want.Spec.Nodes)
		v.Beneath["PRTE_MCA_plm_ssh_num_concurrent"] = strconv.Itoa(want.Spec.Nodes)
	}
	workerEnv := proc.ParseEnviron(a.node.Env)
	for name, value := range workerEnv {
		if !isNodeOnly(name) {
			v.Beneath[name] = value
		}
	}
	for _, name := range []string{"PATH", "PYTHONPATH"} {
		own, rest := a.splitOwnEntries(v.Above[name])
		if own != "" {
			v.First[name] = own
		}
		v.Above[name] = rest
		if _, stated := want.Spec.Env[name]; rest == "" || rest == workerEnv[name] && !stated {
			delete(v.Above, name)
		}
	}
	for _, name := range use.Yielding {
		if value, set := v.Above[name]; set {
			v.Beneath[name] = value
			delete(v.Above, name)
		}
	}
	home := cmp.Or(planned.Env["HOME"], workerEnv["HOME"])
	mounted := slices.ContainsFunc(mounts, func(m spec.Mount) bool { return m.Source == m.Destination && isWithin(home, m.Source) })
	if _, stated := want.Spec.Env["HOME"]; !stated && !mounted {
		home = a.path(containerFolder, homeFolder)
	}
	v.Above["HOME"] = home
	return v
}

// splitOwnEntries parts a list such as PATH into the allocation's folders at its start, and the rest.
func (a *Allocation) splitOwnEntries(list string) (own, rest string) {
	entries := strings.Split(list, ":")
	count := 0
	for count < len(entries) && isWithin(entries[count], a.dir) {
		count++
	}
	return strings.Join(entries[:count], ":"), strings.Join(entries[count:], ":")
}
