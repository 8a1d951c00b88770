package slurm

import (
	"cmp"
	"slices"
	"strconv"

	"ringside/spec"
	"ringside/wire"
)

// Variables is a part of an environment.
type Variables map[string]string

func (v Variables) text(value string, names ...string) {
	for _, name := range names {
		v[name] = value
	}
}

func (v Variables) number(value int, names ...string) { v.text(strconv.Itoa(value), names...) }

// given sets variables that stay unset without their option.
func (v Variables) given(value int, names ...string) {
	if value > 0 {
		v.number(value, names...)
	}
}

// JobName is the name that Slurm's variables and patterns have.
func JobName(s *spec.Spec) string { return cmp.Or(s.Slurm.JobName, "sbatch") }

// JobVariables is what a batch script is told. names has the job's nodes, and gpus the indexes of its GPUs on this one.
func JobVariables(a *wire.Allocation, names []string, gpus []int) Variables {
	s := &a.Spec
	job := s.Slurm
	tasks := make([]int, len(names))
	cpus := make([]int, len(names))
	for place := range names {
		tasks[place] = job.TasksOn(place, len(names))
		cpus[place] = CPUsOn(s, place)
	}
	v := Variables{"SLURM_CLUSTER_NAME": "ringside", "SLURM_JOB_NAME": JobName(s), "SLURM_JOB_USER": a.User, "SLURMD_NODENAME": names[a.Place]}
	v.text("BATCH", "ENVIRONMENT")
	v.text(names[a.Place], "HOSTNAME")
	v.text(a.RunID, "SLURM_JOB_ID", "SLURM_JOBID")
	v.text(Compress(names), "SLURM_JOB_NODELIST", "SLURM_NODELIST")
	v.number(len(names), "SLURM_JOB_NUM_NODES", "SLURM_NNODES")
	v.text(Counts(tasks), "SLURM_TASKS_PER_NODE")
	v.text(Counts(cpus), "SLURM_JOB_CPUS_PER_NODE")
	v.number(cpus[a.Place], "SLURM_CPUS_ON_NODE")
	v.number(0, "SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS")
	v.number(a.Place, "SLURM_NODEID")
	v.given(cmp.Or(job.Tasks, job.TasksPerNode*len(names)), "SLURM_NTASKS", "SLURM_NPROCS")
	v.given(job.TasksPerNode, "SLURM_NTASKS_PER_NODE")
	v.given(job.CPUsPerTask, "SLURM_CPUS_PER_TASK")
	v.given(job.GPUsPerTask, "SLURM_GPUS_PER_TASK")
	v.given(a.Attempt-1, "SLURM_RESTART_COUNT")
	v.given(len(gpus), "SLURM_GPUS_ON_NODE")
	if len(gpus) > 0 {
		v.text(List(gpus), "SLURM_JOB_GPUS")
	}
	if job.Append {
		v.text("a", "SLURM_OPEN_MODE")
	}
	if a.Job == nil {
		return v
	}
	v.given(int(a.Job.Start), "SLURM_JOB_START_TIME")
	v.given(int(a.Job.End), "SLURM_JOB_END_TIME")
	if array := job.Array; array != nil {
		v.text(cmp.Or(a.Job.ArrayJobID, a.RunID), "SLURM_ARRAY_JOB_ID")
		v.number(array.Count, "SLURM_ARRAY_TASK_COUNT")
		v.number(array.Min, "SLURM_ARRAY_TASK_MIN")
		v.number(array.Max, "SLURM_ARRAY_TASK_MAX")
		v.number(cmp.Or(array.Step, 1), "SLURM_ARRAY_TASK_STEP")
	}
	return v
}

// TaskVariables is what a task is told over its job's variables. gpus has the indexes of its own GPUs, and stepGPUs counts its step's on this node.
func TaskVariables(a *wire.Allocation, p wire.Process, step wire.Step, names []string, gpus []int, stepGPUs int) Variables {
	var stepNames []string
	tasks := 0
	for i, place := range step.Places {
		stepNames = append(stepNames, names[place])
		tasks += step.Counts[i]
	}
	node := slices.Index(step.Places, a.Place)
	v := Variables{"SLURMD_NODENAME": names[a.Place]}
	v.number(step.Number, "SLURM_STEP_ID", "SLURM_STEPID")
	v.text(Compress(stepNames), "SLURM_STEP_NODELIST")
	v.number(len(stepNames), "SLURM_STEP_NUM_NODES", "SLURM_NNODES")
	v.number(tasks, "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS")
	v.text(Counts(step.Counts), "SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE")
	v.number(p.Task.ID, "SLURM_PROCID")
	v.number(p.LocalRank, "SLURM_LOCALID")
	v.number(node, "SLURM_NODEID")
	v.text(List(step.TaskIDs()[node]), "SLURM_GTIDS")
	v.text("block", "SLURM_DISTRIBUTION")
	if step.Cyclic || tasks == len(stepNames) { // With a task on each node both mean the same, and Slurm says cyclic.
		v.text("cyclic", "SLURM_DISTRIBUTION")
	}
	v.number(CPUsOn(&a.Spec, a.Place), "SLURM_CPUS_ON_NODE")
	if p.Task.CPUs > 0 && p.Task.CPUs != cmp.Or(a.Spec.Slurm.CPUsPerTask, 1) { // A step with a -c of its own has only its tasks' cores.
		v.number(step.Counts[node]*p.Task.CPUs, "SLURM_CPUS_ON_NODE")
	}
	v.given(stepGPUs, "SLURM_GPUS_ON_NODE")
	if len(gpus) > 0 {
		v.text(List(gpus), "SLURM_STEP_GPUS")
	}
	return v
}
