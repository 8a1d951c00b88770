package attempt

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ringside/formats/sbatch"
	slurmrules "ringside/formats/slurm"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/launch"
	"ringside/worker/slurm"
	"ringside/worker/supervisor"
)

// A batch job's files in the allocation's folder.
const (
	scriptFile  = "slurm_script"
	startupFile = "slurm_bashrc"
)

// startup is what bash reads before a batch script, and after its profile. It keeps our srun the one that the script finds, whatever
// becomes of PATH. A function or an alias would do that too, but `srun ... &` would then give a subshell's pid, or change other aliases.
// It is not traced under -x, which would print the submitter's PATH. Like bash, it passes over a BASH_ENV that the node lacks.
const startup = `{ ringside_options=$-; set +x; } 2> /dev/null
BASH_ENV=${RINGSIDE_BASH_ENV-}
unset RINGSIDE_BASH_ENV
if [ -z "$BASH_ENV" ]; then unset BASH_ENV; elif [ -e "$BASH_ENV" ]; then . "$BASH_ENV"; fi
ringside_bin=${RINGSIDE_SSH_SOCKET%%/*}/bin/.
case :$PATH: in *:"$ringside_bin":*) ;; *) PATH=$ringside_bin:$PATH ;; esac
EXECIGNORE='%s'
command_not_found_handle() {
	if [ -n "$1" ] && [ -x "$ringside_bin/$1" ]; then exec "$ringside_bin/$1" "${@:2}"; fi
	echo "$0: line ${BASH_LINENO[0]}: $1: command not found" >&2
	return 127
}
case $ringside_options in *x*) set -x ;; esac
`

// slurmBin is the folder of srun as PATH has it. By the dot at its end, bash tells our programs from those that it is to ignore.
func (a *Allocation) slurmBin() string { return a.path(binFolder) + "/." }

// writeJobFiles writes a batch job's script, and what srun and scontrol need.
func (a *Allocation) writeJobFiles(ctx context.Context, want *wire.Allocation, as *account) error {
	if want.Spec.Slurm == nil || want.Layout == nil {
		return nil
	}
	var ignored []string
	for _, program := range slurm.Programs {
		ignored = append(ignored, "*[!.]/"+program)
		if err := os.Symlink(a.node.Program.Name, a.path(binFolder, program)); err != nil {
			return err
		}
	}
	job, err := json.Marshal(describeJob(ctx, want))
	if err != nil {
		return err
	}
	return errors.Join(
		writeReadable(a.path(slurm.JobFile), job),
		writeReadable(a.path(startupFile), fmt.Appendf(nil, startup, strings.Join(ignored, ":"))),
		os.WriteFile(a.path(scriptFile), []byte(want.Spec.Command.Script), 0o700), as.own(a.path(scriptFile)),
		os.Mkdir(a.path(slurm.NotesFolder), 0o700), as.own(a.path(slurm.NotesFolder)))
}

// describeJob looks up the nodes' names only on the first node, whose srun passes them on.
func describeJob(ctx context.Context, want *wire.Allocation) slurm.Job {
	resolves := func(ctx context.Context, name string) bool {
		if want.Place > 0 {
			return true
		}
		_, err := net.DefaultResolver.LookupHost(ctx, name)
		return err == nil
	}
	l := want.Layout
	job := slurm.Job{Nodes: l.Nodes, Addresses: l.Addresses, Place: want.Place, Names: slurm.Names(ctx, l.Nodes, l.Addresses, resolves)}
	variables := slurmrules.JobVariables(want, job.Names, nil)
	job.Pattern = sbatch.Pattern{
		JobID: want.RunID, JobName: slurmrules.JobName(&want.Spec), User: want.User, Node: job.Names[want.Place],
		ArrayJobID: cmp.Or(variables["SLURM_ARRAY_JOB_ID"], want.Spec.Env["SLURM_ARRAY_JOB_ID"]), ArrayTaskID: want.Spec.Env[spec.ArrayTaskVariable],
	}
	return job
}

// addJobVariables gives Slurm's variables to any process of a batch job.
func (a *Allocation) addJobVariables(want *wire.Allocation, as *account, env map[string]string) error {
	if want.Spec.Slurm == nil || want.Layout == nil {
		return nil
	}
	job, err := slurm.ReadJob(a.dir)
	if err != nil {
		return err
	}
	gpus, err := a.gpuIndexes(want, want.Slots)
	if err != nil {
		return err
	}
	maps.Copy(env, slurmrules.JobVariables(want, job.Names, gpus))
	uid, gid := os.Getuid(), os.Getgid()
	if as != nil {
		uid, gid = int(as.Uid), int(as.Gid)
	}
	env["TMPDIR"] = cmp.Or(env["TMPDIR"], os.TempDir())
	partition, _, _ := strings.Cut(a.node.Labels["partition"], ",")
	env["SLURM_JOB_PARTITION"] = cmp.Or(want.Spec.Env["SLURM_JOB_PARTITION"], partition, "default")
	env["SLURM_JOB_UID"] = strconv.Itoa(uid)
	env["SLURM_JOB_GID"] = strconv.Itoa(gid)
	env["SLURM_SUBMIT_DIR"] = cmp.Or(want.Spec.Slurm.SubmitDir, env["PWD"])
	env["PATH"] = a.slurmBin() + strings.TrimPrefix(env["PATH"], a.path(binFolder))
	return nil
}

func (a *Allocation) gpuIndexes(want *wire.Allocation, slots []int) ([]int, error) {
	if want.Device == spec.DeviceCPU && want.Spec.Slurm.WantsGPUs {
		return slots, nil
	}
	devices, err := launch.Devices(want, slots, a.launchNode())
	indexes := make([]int, len(devices))
	for i, device := range devices {
		indexes[i] = device.Index
	}
	return indexes, err
}

// planScript makes a process the batch script, and returns its arguments.
func (a *Allocation) planScript(want *wire.Allocation, planned *supervisor.Process) ([]string, error) {
	options := want.Spec.Slurm
	job, err := slurm.ReadJob(a.dir)
	if err != nil {
		return nil, err
	}
	path := func(pattern string) string {
		name := job.Pattern.Expand(pattern)
		if name == "" || filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(planned.Dir, name)
	}
	output := "slurm-%j.out"
	if job.Pattern.ArrayTaskID != "" {
		output = "slurm-%A_%a.out"
	}
	output = cmp.Or(options.Output, output)
	planned.Batch = &supervisor.Batch{Input: path(options.Input), Output: path(output), Error: path(cmp.Or(options.Error, output)), Append: options.Append}
	planned.NoSignal = !options.SignalBatch

	script := want.Spec.Command.Script
	interpreter := interpreterOf(script, shell(want))
	if strings.Contains(strings.Join(interpreter, " "), "bash") {
		planned.Env["RINGSIDE_BASH_ENV"] = a.variable(planned, "BASH_ENV")
		planned.Env["BASH_ENV"] = a.path(startupFile)
		planned.Private = append(planned.Private, "RINGSIDE_BASH_ENV")
	}
	source := []string{a.path(scriptFile)}
	if a.current().Spec.Command.Script != script { // It holds secrets, and the file only their masks.
		source = []string{"-c", script, a.path(scriptFile)}
		if strings.Contains(strings.Join(interpreter, " "), "python") {
			source = source[:2]
		}
	}
	return slices.Concat(interpreter, source, options.Args), nil
}

// interpreterOf reads a script's #! line as Linux does: a program, and at most one argument.
func interpreterOf(script, otherwise string) []string {
	first, _, _ := strings.Cut(script, "\n")
	line, has := strings.CutPrefix(first, "#!")
	words := strings.Fields(line)
	switch {
	case !has || len(words) == 0:
		return []string{otherwise}
	case len(words) == 1:
		return words
	}
	return []string{words[0], strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(line), words[0]))}
}
