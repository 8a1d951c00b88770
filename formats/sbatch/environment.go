package sbatch

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"ringside/spec"
)

// A job gets its own values of these, so those of the submitter's machine, or of a job that submits it, would mislead it.
var (
	localVariables = []string{
		"_", "PWD", "OLDPWD", "SHLVL", "HOSTNAME", "HOST", "DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS",
		"SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "TMUX", "TMUX_PANE", "STY",
		"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ASCEND_RT_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES",
		"RANK", "LOCAL_RANK", "GROUP_RANK", "NODE_RANK", "ROLE_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_WORLD_SIZE", "ROLE_WORLD_SIZE",
		"RINGSIDE_RUN_ID", "RINGSIDE_NODE", "RINGSIDE_ATTEMPT", "RINGSIDE_ARTIFACTS", "RINGSIDE_RUN_DIR", "RINGSIDE_METRICS", "RINGSIDE_HOSTFILE", "RINGSIDE_SHARE", "RINGSIDE_SSH_SOCKET",
		"RINGSIDE_TASK", "RINGSIDE_TASK_RANK", "BASH_FUNC_srun%%", "BASH_FUNC_scontrol%%",
	}
	localPrefixes = []string{"SLURM_", "SLURMD_", "TORCHELASTIC_", "OMPI_COMM_WORLD_", "PMI_", "PMIX_", "RINGSIDE_PROBE_"}
	// These are the user's own choice, unless a job set them.
	jobVariables = []string{
		"MASTER_ADDR", "MASTER_PORT", "PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT",
		"OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile",
	}
)

// madeToken matches the tokens that a server makes.
var madeToken = regexp.MustCompile(`\brs_[A-Z2-7]{26}\b`)

// Environment returns the variables that go along with the job, out of the submitter's. None holds one of the tokens.
func (j *Job) Environment(submitter map[string]string, tokens ...string) map[string]string {
	for name, value := range submitter {
		if spec.IsCredential(name) && strings.HasSuffix(name, "_TOKEN") {
			tokens = append(tokens, strings.TrimSpace(value))
		}
	}
	inJob := submitter["RINGSIDE_RUN_ID"] != "" || submitter["SLURM_JOB_ID"] != ""
	exported := j.Export.Apply(withoutAttemptsPaths(submitter))
	maps.DeleteFunc(exported, func(name, value string) bool {
		if _, stated := j.Export.Values[name]; stated {
			return holdsCredential(name, value, tokens)
		}
		return isLocal(name) || inJob && slices.Contains(jobVariables, name) || holdsCredential(name, value, tokens)
	})
	return exported
}

// withoutAttemptsPaths leaves out the paths that go away with the attempt that submits a job, if one does. Each has that attempt's id in it.
func withoutAttemptsPaths(env map[string]string) map[string]string {
	_, attempt, _ := strings.Cut(env["RINGSIDE_SHARE"], "/")
	if attempt == "" {
		return env
	}
	lasting := map[string]string{}
	for name, value := range env {
		entries := slices.DeleteFunc(strings.Split(value, ":"), func(entry string) bool {
			return strings.HasPrefix(entry, "/") && strings.Contains(entry, attempt)
		})
		if len(entries) > 0 {
			lasting[name] = strings.Join(entries, ":")
		}
	}
	return lasting
}

func isLocal(name string) bool {
	return slices.Contains(localVariables, name) || slices.ContainsFunc(localPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func holdsCredential(name, value string, tokens []string) bool {
	if spec.IsCredential(name) || madeToken.MatchString(value) {
		return true
	}
	const shortest = 8 // no server takes so short a token, and it may be a part of any value
	return slices.ContainsFunc(tokens, func(token string) bool { return len(token) >= shortest && strings.Contains(value, token) })
}
