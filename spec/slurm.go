package spec

import (
	"cmp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ArrayTaskVariable holds a run's index in its array. A matrix sets it.
const ArrayTaskVariable = "SLURM_ARRAY_TASK_ID"

// Slurm makes a command a batch job: its text is the script, in which srun starts tasks.
// A zero field is an option that was not given, so its SLURM_ variable stays unset.
type Slurm struct {
	Args         []string    `json:"args,omitempty" doc:"The script's arguments."`
	JobName      string      `json:"job_name,omitempty" maxLength:"200" doc:"SLURM_JOB_NAME. Default: sbatch."`
	Tasks        int         `json:"ntasks,omitempty" minimum:"1" maximum:"131072" doc:"The tasks that a bare srun starts. Default: ntasks_per_node on each node, or one."`
	TasksPerNode int         `json:"ntasks_per_node,omitempty" minimum:"1" maximum:"1024" doc:"The most tasks on each node."`
	CPUsPerTask  int         `json:"cpus_per_task,omitempty" minimum:"1" maximum:"4096" doc:"The cores that a task counts for within the job. Default: 1."`
	GPUsPerTask  int         `json:"gpus_per_task,omitempty" minimum:"1" maximum:"1024" doc:"Each task sees only so many GPUs. Default: all of its step's on the node."`
	WantsGPUs    bool        `json:"wants_gpus,omitempty" doc:"Whether the job asked for GPUs. On nodes that have none, srun and the variables then count its slots as GPUs. Default: false."`
	CPUsPerNode  int         `json:"cpus_per_node,omitempty" minimum:"1" maximum:"4194304" doc:"The cores on each node, where cpus is that divided among the ranks and rounded up. Default: cpus for each rank."`
	SubmitDir    string      `json:"submit_dir,omitempty" maxLength:"4096" doc:"SLURM_SUBMIT_DIR. Default: the work folder."`
	Output       string      `json:"output,omitempty" maxLength:"4096" doc:"The file for the script's output, with Slurm's patterns. A relative path starts at the work folder. Default: slurm-%j.out, or slurm-%A_%a.out in an array."`
	Error        string      `json:"error,omitempty" maxLength:"4096" doc:"The file for its errors. Default: that of output."`
	Input        string      `json:"input,omitempty" maxLength:"4096" doc:"The file for its standard input. Default: none."`
	Append       bool        `json:"append,omitempty" doc:"Whether to add to those files, and not empty them first. Default: false."`
	SignalBatch  bool        `json:"signal_batch,omitempty" doc:"Whether signal goes to the script alone, as with --signal=B:, and not to the tasks. Default: false."`
	NoRequeue    bool        `json:"no_requeue,omitempty" doc:"Whether scontrol requeue is refused. Default: false."`
	Array        *SlurmArray `json:"array,omitempty" doc:"The array that the run is part of. Its own index is SLURM_ARRAY_TASK_ID, from matrix."`
}

// SlurmArray describes the indexes of an array.
type SlurmArray struct {
	Count int `json:"count" minimum:"1" doc:"How many there are."`
	Min   int `json:"min,omitempty" minimum:"0" doc:"The lowest."`
	Max   int `json:"max,omitempty" minimum:"0" doc:"The highest."`
	Step  int `json:"step,omitempty" minimum:"1" doc:"The distance between them. Default: 1."`
}

// arrayTaskName is like "train_3", in which a list has room for the index. It fits only an array's run that has no other parameter.
func (s *Spec) arrayTaskName(parameters map[string]string) (name string, fits bool) {
	index, err := strconv.Atoi(parameters[ArrayTaskVariable])
	if err != nil || s.Slurm == nil || len(parameters) > 1 {
		return "", false
	}
	name = s.Name + "_" + strconv.Itoa(index)
	return name, utf8.RuneCountInString(name) <= maxNameRunes
}

// TasksOn is how many tasks a bare srun starts on the node in a place of a job with so many nodes.
// They are spread evenly, and the first nodes take what is left over.
func (s *Slurm) TasksOn(place, nodes int) int {
	if s.Tasks == 0 {
		return cmp.Or(s.TasksPerNode, 1)
	}
	tasks := s.Tasks / nodes
	if place < s.Tasks%nodes {
		tasks++
	}
	return tasks
}

// cpusAreRounded reports whether cpus is a batch job's cores on a node, divided among its ranks and rounded up.
func (s *Spec) cpusAreRounded() bool {
	return s.Slurm != nil && s.Slurm.CPUsPerNode > 0 && s.RanksPerNode > 0 && s.CPUs == divideUp(s.Slurm.CPUsPerNode, s.RanksPerNode)
}

func divideUp(amount, parts int) int { return (amount + parts - 1) / parts }

// stepsUseImages reports whether a batch script gives srun an image, outside its comments.
func (s *Spec) stepsUseImages() bool {
	const option = "--container-image"
	if s.Slurm == nil || !strings.Contains(s.Command.Script, option) {
		return false
	}
	for line := range strings.Lines(s.Command.Script) {
		if before, _, has := strings.Cut(line, option); has && !strings.Contains(before, "#") {
			return true
		}
	}
	return false
}

func (s *Spec) validateSlurm(p *problems) {
	job := s.Slurm
	if job == nil {
		return
	}
	if s.Launch != LaunchLeader {
		p.add("launch", "is %s, but a batch script runs once; use leader", s.Launch)
	}
	if len(s.Command.Args) > 0 {
		p.add("command", "is a list, but under slurm it is the text of the batch script; put its arguments in slurm.args")
	}
	if len(s.Profiles) > 0 {
		p.add("profiles", "cannot go with slurm, whose tasks get their variables from srun; remove it")
	}
	if job.Tasks > 0 && job.Tasks < s.Nodes {
		p.add("slurm.ntasks", "is %d, which leaves some of the %d nodes without a task; use fewer nodes", job.Tasks, s.Nodes)
	}
	if job.TasksPerNode > 0 && job.Tasks > job.TasksPerNode*s.Nodes {
		p.add("slurm.ntasks", "is %d, but %s with %d each hold %d; use more nodes", job.Tasks, Count(s.Nodes, "node"), job.TasksPerNode, job.TasksPerNode*s.Nodes)
	}
	if job.SignalBatch && s.Signal == nil {
		p.add("slurm.signal_batch", "says where signal goes, and this spec has none; add signal, or remove it")
	}
}
