package spec

import "strconv"

// BatchJob is what a user gives to sbatch. The server makes a spec of it.
type BatchJob struct {
	Script    string            `json:"script,omitempty" doc:"The batch script, with LF line ends. Absent with --wrap."`
	File      string            `json:"file,omitempty" maxLength:"4096" doc:"The script's path, for errors and for the job's name."`
	Options   []string          `json:"options,omitempty" maxItems:"1000" doc:"The words of sbatch's command line, before the script."`
	Args      []string          `json:"args,omitempty" doc:"The script's arguments."`
	Variables map[string]string `json:"variables,omitempty" doc:"The submitter's environment. Its SBATCH_ variables set options, and what --export allows goes along for the owner's eyes only."`
	Workdir   Path              `json:"workdir,omitempty" doc:"Where the script starts: an absolute path on the nodes, or an upload. Default: an empty folder."`
	SubmitDir string            `json:"submit_dir,omitempty" doc:"SLURM_SUBMIT_DIR. Default: the work folder."`
	Host      string            `json:"host,omitempty" maxLength:"255" doc:"SLURM_SUBMIT_HOST."`
}

// SubmittedBatchJob is a batch job that has been queued.
type SubmittedBatchJob struct {
	ID    string   `json:"id" doc:"The job's id: that of its run, or of an array's first run."`
	Group string   `json:"group,omitempty" doc:"The id of an array's group."`
	Notes []string `json:"notes" doc:"What changes nothing here, or is done in another way than in Slurm."`
}

// MarkerPrefix starts the name of the file by which nodes recognise a submitter's folder.
const MarkerPrefix = ".ringside-marker-"

// BatchJobDraft is a batch job to check.
type BatchJobDraft struct {
	BatchJob
	Marker string `json:"marker,omitempty" maxLength:"4096" pattern:"^(/[^\\x00]*)?/\\.ringside-marker-[A-Z2-7]{26}$" patternDescription:"an absolute path whose name is .ringside-marker- and 26 random letters of base32" doc:"A file that the submitter has just made. The job's nodes are asked whether they see it."`
}

// BatchJobReview is what would become of a batch job.
type BatchJobReview struct {
	Spec     Spec     `json:"spec"`
	Notes    []string `json:"notes"`
	Shared   bool     `json:"shared" doc:"Whether the job's nodes see the marker, and so share its folder."`
	Evidence string   `json:"evidence,omitempty" doc:"Which nodes said so."`
}

// NamesArray reports whether the run is an array's first, whose id also stands for the whole array.
func (r *Run) NamesArray() bool {
	job := r.Spec.Slurm
	return r.Group != "" && job != nil && job.Array != nil && r.Parameters[ArrayTaskVariable] == strconv.Itoa(job.Array.Min)
}
