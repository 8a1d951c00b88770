package spec

import "time"

// State is where a run stands in its life.
type State string

// The states of a run. The last three are final.
const (
	Queued    State = "queued"
	Starting  State = "starting"
	Running   State = "running"
	Stopping  State = "stopping"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Ended reports whether the state is final.
func (s State) Ended() bool { return s == Succeeded || s == Failed || s == Cancelled }

// ReasonSubmitted is the reason of a queued run that the scheduler has yet to look at.
const ReasonSubmitted = "waiting to be placed"

// Run is a submitted spec and what became of it.
type Run struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	Kind       Kind              `json:"kind" enum:"bench,train,parity,command,diagnose"`
	State      State             `json:"state" enum:"queued,starting,running,stopping,succeeded,failed,cancelled"`
	Reason     string            `json:"reason" doc:"One sentence on why the run is in this state."`
	User       string            `json:"user"`
	Held       bool              `json:"held,omitempty" doc:"Whether it is kept from starting an attempt until it is released."`
	HeldBy     string            `json:"held_by,omitempty" doc:"The user who holds it."`
	Group      string            `json:"group,omitempty" doc:"The id of its group, if it has one."`
	Parameters map[string]string `json:"parameters,omitempty" doc:"Its values of the matrix that made it."`
	Attempt    int               `json:"attempt" doc:"The current attempt, from 1; 0 until the run is first placed."`
	Device     DeviceKind        `json:"device,omitempty" enum:"cuda,cpu,rocm,ascend" doc:"What the ranks were given, once placed."`
	Spec       Spec              `json:"spec" doc:"The spec, with its defaults filled in."`
	WorldSize  int               `json:"world_size" doc:"The number of world ranks that the spec asks for."`
	Ranks      []Rank            `json:"ranks,omitzero" doc:"The current attempt's ranks. Absent from lists and from the cluster's stream."`
	Attempts   []Attempt         `json:"attempts,omitzero" doc:"Every attempt so far. Absent from lists and from the cluster's stream."`
	Deleted    bool              `json:"deleted,omitempty" doc:"Set in the last frame of a run that has been deleted."`
	Imported   bool              `json:"imported,omitempty" doc:"Whether it was read from a saved log."`
	Warnings   []Cause           `json:"warnings" doc:"What looks wrong, but did not end the run."`
	Checks     []Check           `json:"checks"`
	Cause      *Cause            `json:"cause" doc:"Why the run failed."`
	Suspects   *Suspects         `json:"suspects,omitempty" doc:"What a diagnosis or a preflight check blames."`
	Diagnosis  *Diagnosis        `json:"diagnosis,omitempty" doc:"Set when a diagnosis has ended. Absent from lists and from the cluster's stream."`
	Fabric     *Fabric           `json:"fabric,omitempty" doc:"How NCCL moved a built-in run's data."`
	Goodput    *Goodput          `json:"goodput,omitempty" doc:"Set once it has reported two steps. In lists and frames it is as of the last attempt that ended."`
	HeldFiles  []HeldFiles       `json:"held_files,omitempty" doc:"Files that stay on its nodes. Absent from lists and from the cluster's stream."`
	RunDir     string            `json:"run_dir,omitempty" doc:"Its folder under the server's --shared-dir."`
	Images     []RunImage        `json:"images,omitempty" doc:"The images that it uses, with their digests."`
	CreatedAt  time.Time         `json:"created_at"`
	StartedAt  *time.Time        `json:"started_at"`
	EndedAt    *time.Time        `json:"ended_at"`
	Cursor     string            `json:"cursor,omitempty" doc:"Where the run's stream takes over from this answer."`

	QueuePosition int        `json:"queue_position,omitempty" doc:"Its place in the order in which runs would start, from 1. Only in lists with sort=queue, and not for a run that is held or waits for others."`
	ExpectedStart *time.Time `json:"expected_start,omitempty" doc:"When it starts if no run joins the queue and all use their whole time limits. Only in lists with sort=queue, and only if those limits tell."`
}

// Fabric is how a built-in run's data moved, as its first rank saw it.
type Fabric struct {
	Transport string `json:"transport" doc:"nccl, or host for the CPU's."`
	Library   string `json:"library,omitempty" doc:"NCCL's version."`
	Network   string `json:"network,omitempty" doc:"What NCCL chose between nodes, such as IB or Socket."`
	GPUDirect *bool  `json:"gpudirect,omitempty" doc:"Whether that uses GPUDirect RDMA. Absent until a rank has used the network."`
}

// NetworkSocket is NCCL's name for plain TCP.
const NetworkSocket = "Socket"

// Attempt is one placement of a run.
type Attempt struct {
	Number    int        `json:"number"`
	StartedAt time.Time  `json:"started_at"`
	EndedAt   *time.Time `json:"ended_at"`
	Deadline  *time.Time `json:"deadline,omitempty" doc:"When its timeout ends it."`
	Reason    string     `json:"reason,omitempty" doc:"Why it ended."`
	Cause     *Cause     `json:"cause" doc:"Why it failed."`
}

// Rank is one process of an attempt.
type Rank struct {
	Rank      int    `json:"rank"`
	Node      string `json:"node"`
	LocalRank int    `json:"local_rank"`
	Reader    bool   `json:"reader,omitempty" doc:"Whether it is one of readers_per_node."`
	Slots     []int  `json:"slots" doc:"The node's slots that it holds."`
	State     string `json:"state" enum:"pending,running,exited,lost"`
	PID       int    `json:"pid,omitempty"`
	ExitCode  *int   `json:"exit_code" doc:"128 plus the signal's number if a signal ended it."`
	Signal    string `json:"signal,omitempty"`
}

// The states of a rank.
const (
	RankPending = "pending"
	RankRunning = "running"
	RankExited  = "exited"
	RankLost    = "lost"
)

// Check is one judgement of a run's results. A failed check fails the run.
type Check struct {
	Name    string `json:"name"`
	Passed  bool   `json:"passed"`
	Skipped bool   `json:"skipped,omitempty" doc:"Its when ruled it out, so it is not applicable. It counts as passed."`
	Detail  string `json:"detail"`
	Sweep   int    `json:"sweep,omitempty" doc:"The index of the sweep that has the pass."`
	Pass    int    `json:"pass,omitempty" doc:"For a check of bandwidth, the pass of that sweep which decided it, from 1."`
}

// RunList is one page of runs, newest first.
type RunList struct {
	Runs   []Run  `json:"runs"`
	Next   string `json:"next" doc:"The cursor parameter of the next page; empty on the last."`
	Cursor string `json:"cursor" doc:"Where the cluster's stream takes over from this answer."`
}

// Progress is how far a run has come, in few enough bytes for a list.
type Progress struct {
	Run  string  `json:"run"`
	Loss []Point `json:"loss" doc:"The loss, thinned. Where attempts overlap, the later one's. The last point is the last step."`
	Size *int64  `json:"size" doc:"The message size of the newest sweep row."`
}

// ProgressList has the progress of those of the runs asked for that exist.
type ProgressList struct {
	Runs []Progress `json:"runs"`
}
