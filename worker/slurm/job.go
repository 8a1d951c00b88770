// Package slurm is the srun and the scontrol of a batch job.
package slurm

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ringside/formats/sbatch"
	"ringside/worker/rsh"
)

// What srun has in the allocation's folder, on each of a job's nodes.
const (
	// JobFile holds a [Job].
	JobFile = "slurm.json"
	// NotesFolder is where it may write.
	NotesFolder = "srun"
)

// Programs are the Slurm commands that a job finds on its PATH. Most only refuse, so that a script never reaches a real Slurm with a run's id.
var Programs = []string{"srun", "scontrol", "scancel", "squeue", "sbatch", "salloc", "sacct", "sinfo", "sstat"}

// version is the release of Slurm whose behaviour this follows.
const version = "slurm 22.05.8 (Ringside)"

// What Slurm's commands exit with for an error of their own.
const (
	exitFailed    = 1
	exitBadOption = 255
)

// Job is what does not change about a batch job's attempt.
type Job struct {
	// Pattern has the job's part of the names of output files.
	Pattern sbatch.Pattern `json:"pattern"`
	// Nodes has Ringside's names of its nodes, and Names what its node list calls them.
	Nodes     []string `json:"nodes"`
	Names     []string `json:"names"`
	Addresses []string `json:"addresses"`
	// Place is that of this node.
	Place int `json:"place"`

	folder string
}

// ReadJob reads the job of an allocation's folder.
func ReadJob(folder string) (*Job, error) {
	encoded, err := os.ReadFile(filepath.Join(folder, JobFile))
	if err != nil {
		return nil, err
	}
	job := &Job{folder: folder}
	return job, json.Unmarshal(encoded, job)
}

// placeOf finds a node by either name, by its address or by its short host name. It is -1 if the job has none such.
func (j *Job) placeOf(name string) int {
	for _, names := range [][]string{j.Names, j.Nodes, j.Addresses} {
		if place := slices.Index(names, name); place >= 0 {
			return place
		}
	}
	return slices.IndexFunc(j.Nodes, func(node string) bool { return strings.HasPrefix(node, name+".") })
}

// NodeNamed gives Ringside's name for a name in the node list of the batch job at a socket. Any other name stays as it is.
func NodeNamed(socket, name string) string {
	job, err := ReadJob(filepath.Dir(socket))
	if err != nil {
		return name
	}
	if place := job.placeOf(name); place >= 0 {
		return job.Nodes[place]
	}
	return name
}

// isNamed reports whether an id is the job's, in either of the forms that a task of an array has.
func (j *Job) isNamed(id string) bool {
	return id == j.Pattern.JobID || j.Pattern.ArrayJobID != "" && id == j.Pattern.ArrayJobID+"_"+j.Pattern.ArrayTaskID
}

// Main runs one of [Programs] with the allocation's socket, and returns its exit code.
func Main(program, socket string, args []string) int {
	code, err := run(program, socket, args)
	if err == nil {
		return code
	}
	for line := range strings.Lines(err.Error() + "\n") {
		fmt.Fprintf(os.Stderr, "%s: error: %s", program, line)
	}
	return max(code, exitFailed)
}

func run(program, socket string, args []string) (int, error) {
	job, err := ReadJob(filepath.Dir(socket))
	if err != nil {
		return 0, fmt.Errorf("this is not a batch job: %w", err)
	}
	switch program {
	case "srun":
		return srun(job, rsh.NewRelay(socket), args)
	case "scontrol":
		return 0, scontrol(job, rsh.NewRelay(socket), args)
	}
	return 0, errors.New("a job on Ringside has only srun, scontrol show hostnames and scontrol requeue; use the ringside command, with a token from a secret")
}
