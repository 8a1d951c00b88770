package wire

import "ringside/spec"

// StepsPath is how srun starts a step of its batch job. It lies below [AttemptPath] on the server, and at the root of an allocation's socket.
//
//	POST /steps?wait_ms=MS  takes a [StepRequest]; answers a [Step], which has no places if running steps left no room within the wait
//	GET  /steps/NUMBER      the [TaskExits] of those of its tasks that have ended
//
// Both may be repeated. A step that can never fit is answered with 422, and an attempt that is stopping with 409.
const StepsPath = "/steps"

// RequeuePath takes a POST from scontrol, which ends the attempt and queues its run again. It lies beside [StepsPath].
const RequeuePath = "/requeue"

// MaxStepBytes bounds a [StepRequest].
const MaxStepBytes = 2 << 20

// RoleTask is an exec session that srun asked for. Unlike the others, its output is part of the run's log, and its Rank is its number.
const RoleTask Role = "task"

// TaskRankVariable holds the world rank of a task that is one.
const TaskRankVariable = "RINGSIDE_TASK_RANK"

// StepRequest asks for a step.
type StepRequest struct {
	// Key makes the request safe to repeat: one key starts one step.
	Key   string    `json:"key"`
	Shape StepShape `json:"shape"`
	// Launcher says that each task starts world ranks, as torchrun does, and is none itself.
	Launcher bool `json:"launcher,omitempty"`
	// Lane is the same for steps that run in turn, and differs for steps that run side by side. It counts from 1, and is 0 if there are too many.
	Lane int `json:"lane,omitempty"`
	// Launch is a [StepLaunch] in JSON. The server seals it unread.
	Launch []byte `json:"launch"`
}

// StepShape is what a step needs of its job's nodes, which it names by their places.
type StepShape struct {
	Tasks       int `json:"tasks"`
	Nodes       int `json:"nodes"`
	CPUsPerTask int `json:"cpus_per_task"`
	// GPUsPerNode is nil for all of the job's. GPUsPerTask overrides it.
	GPUsPerNode *int  `json:"gpus_per_node,omitempty"`
	GPUsPerTask int   `json:"gpus_per_task,omitempty"`
	Include     []int `json:"include,omitempty"`
	Exclude     []int `json:"exclude,omitempty"`
	// Overlap says that it neither waits for other steps nor makes them wait.
	Overlap bool `json:"overlap,omitempty"`
	// Overcommit allows more tasks than cores.
	Overcommit bool `json:"overcommit,omitempty"`
	// Cyclic deals the tasks out to the nodes in turn, and not in blocks.
	Cyclic bool `json:"cyclic,omitempty"`
}

// StepLaunch is how a step's tasks are started. Only the run's own nodes may see it.
type StepLaunch struct {
	Args []string          `json:"args"`
	Env  map[string]string `json:"env"`
	Dir  string            `json:"dir"`
	// Origin is the allocation's folder on srun's node, which the paths above may lead into.
	Origin string `json:"origin"`
	// Names has the job's nodes as its node list calls them.
	Names []string `json:"names"`
	// Address is where srun listens for its tasks, and Seed makes the key that both ends prove.
	Address string `json:"address"`
	Seed    []byte `json:"seed"`
	// Merged says that standard output and error go to one place, so they can share a pipe and keep their order.
	Merged bool `json:"merged,omitempty"`
	// Image, Mounts, Workdir and KeptEnv are those of pyxis's options.
	Image   string   `json:"image,omitempty"`
	Mounts  []string `json:"mounts,omitempty"`
	Workdir string   `json:"workdir,omitempty"`
	KeptEnv []string `json:"kept_env,omitempty"`
}

// Step is where a step's tasks are.
type Step struct {
	// Number counts the attempt's steps, from 0.
	Number int `json:"number"`
	// Places has its nodes, and Counts the number of tasks on each.
	Places []int `json:"places"`
	Counts []int `json:"counts"`
	Cyclic bool  `json:"cyclic,omitempty"`
}

// TaskIDs lists the tasks of each of the step's nodes.
func (s Step) TaskIDs() [][]int {
	ids := make([][]int, len(s.Counts))
	next := 0
	for dealt := true; dealt; {
		dealt = false
		for node, count := range s.Counts {
			for len(ids[node]) < count {
				ids[node] = append(ids[node], next)
				next++
				dealt = true
				if s.Cyclic {
					break
				}
			}
		}
	}
	return ids
}

// StartingStep is a step with tasks that a node has yet to start.
type StartingStep struct {
	Step
	// Sealed is the launch as it is stored. Launch is nil if the server's key does not open that.
	Sealed []byte `json:"-"`
	Launch []byte `json:"launch,omitempty"`
}

// Task is what makes a process a task of a step.
type Task struct {
	Step int `json:"step"`
	ID   int `json:"id"`
	// Launcher and Lane are those of [StepRequest].
	Launcher bool `json:"launcher,omitempty"`
	Lane     int  `json:"lane,omitempty"`
	// CPUs is how many cores it holds. Overlap says that it holds neither those nor its slots.
	CPUs    int  `json:"cpus,omitempty"`
	Overlap bool `json:"overlap,omitempty"`
}

// WorldRank is nil for a launcher, and for a process that is no task.
func (t *Task) WorldRank() *int {
	if t == nil || t.Launcher {
		return nil
	}
	return new(t.ID)
}

// Name sets a cause's or a warning's world rank to the task's, unless it has one already.
func (t *Task) Name(cause *spec.Cause) {
	if cause.WorldRank == nil {
		cause.WorldRank = t.WorldRank()
	}
}

// TaskExits has how tasks ended, by their ids.
type TaskExits struct {
	Exits map[int]Exit `json:"exits"`
}

// BatchJob is what the nodes of a batch job need to know beyond its spec.
type BatchJob struct {
	// ArrayJobID is the id of the first run of its array, if it is in one.
	ArrayJobID string `json:"array_job_id,omitempty"`
	// Start and End are in Unix seconds. End is 0 without a time limit.
	Start int64 `json:"start"`
	End   int64 `json:"end,omitempty"`
	// Steps is never written to disk.
	Steps []StartingStep `json:"steps,omitempty"`
}
