package sbatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
)

// The values of --folder.
const (
	FolderAuto   = "auto"
	FolderShared = "shared"
	FolderUpload = "upload"
)

// maxPriority is the end of a spec's range.
const maxPriority = 1_000_000

// set reads the value of an honoured option. Those that are plain text, or have no value, are read by [Job.Text] and [Job.Has].
func (j *Job) set(option, value string) (err error) {
	switch option {
	case "nodes":
		j.LeastNodes, j.MostNodes, err = ParseNodes(value)
	case "ntasks":
		j.Tasks, err = ParseCount(value)
	case "ntasks-per-node", "tasks-per-node":
		j.TasksPerNode, err = ParseCount(value)
	case "ntasks-per-gpu":
		j.TaskPerGPU = true
		err = oneOf(value, "1")
	case "gpus":
		err = j.setGPUs(&j.GPUs, value)
	case "gpus-per-node":
		err = j.setGPUs(&j.GPUsPerNode, value)
	case "gpus-per-task":
		err = j.setGPUs(&j.GPUsPerTask, value)
	case "gres":
		err = j.setGres(value)
	case "cpus-per-task":
		j.CPUsPerGPU = 0
		j.CPUsPerTask, err = ParseCount(value)
	case "cpus-per-gpu":
		j.CPUsPerTask = 0
		j.CPUsPerGPU, err = ParseCount(value)
	case "mincpus":
		j.CPUsPerNode, err = ParseCount(value)
	case "mem", "mem-per-cpu", "mem-per-gpu":
		j.MemoryPer = map[string]Unit{"mem": PerNode, "mem-per-cpu": PerCPU, "mem-per-gpu": PerGPU}[option]
		j.Memory, err = ParseMemory(value)
	case "time":
		j.Time, err = ParseTime(value)
	case "signal":
		j.Signal = &Signal{}
		*j.Signal, err = ParseSignal(value)
	case "nice":
		err = j.setPriority(cmp.Or(value, "100"), -1)
	case "priority":
		err = j.setPriority(value, 1)
	case "requeue", "no-requeue":
		j.NoRequeue = option == "no-requeue"
	case "open-mode":
		j.Append = strings.HasPrefix(strings.ToLower(value), "a")
		err = oneOf(strings.ToLower(value), "append", "truncate", "a", "t")
	case "constraint":
		j.Constraint, err = ParseConstraint(value)
	case "array":
		j.Array, err = ParseArray(value)
	case "dependency":
		j.Dependencies, err = ParseDependencies(value)
	case "export":
		j.Export, err = ParseExport(value)
	case "folder":
		err = oneOf(value, FolderAuto, FolderShared, FolderUpload)
	case "set":
		err = j.addOverride(value)
	}
	return err
}

func oneOf(value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("is not supported; use %s", strings.Join(choices, " or "))
}

func (j *Job) setGPUs(count *int, value string) error {
	gpus, err := ParseGPUs(value)
	if err != nil {
		return err
	}
	*count = gpus.Count
	j.GPUType = gpus.Type
	return nil
}

func (j *Job) setGres(value string) error {
	gpus, others, err := ParseGres(value)
	if err != nil {
		return err
	}
	if slices.Contains(others, "mps") || slices.Contains(others, "shard") {
		return errors.New("asks for a part of a GPU, which is not supported; use gpu:1")
	}
	if len(others) > 0 {
		j.notef(j.uses["gres"].origin, "--gres %.60q changes nothing here: only gpu is counted", strings.Join(others, ","))
	}
	j.GPUsPerNode = gpus.Count
	j.GPUType = gpus.Type
	return nil
}

func (j *Job) setPriority(value string, sign int) error {
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil {
		return errors.New("is not a whole number")
	}
	j.Priority = sign * int(min(max(n, -maxPriority), maxPriority))
	return nil
}

func (j *Job) addOverride(pair string) error {
	key, value, ok := strings.Cut(pair, "=")
	if !ok || key == "" {
		return errors.New("is not KEY=VALUE; write one such as max_restarts=3")
	}
	j.Overrides = append(j.Overrides, spec.Override{Key: key, Value: value, Origin: j.Origin("set")})
	return nil
}
