// Package batchjob makes a spec of what a batch job asks for, given the nodes that the cluster has. It is pure.
package batchjob

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"ringside/formats/sbatch"
	"ringside/spec"
)

// Plan is a batch job as a spec.
type Plan struct {
	*spec.Document
	// Nodes has those that could run it.
	Nodes []spec.Node
	Notes []string
}

// planner collects a spec's keys, each with the option behind it, so that the spec's own errors name the script's lines.
type planner struct {
	*sbatch.Job
	cluster []spec.Node
	// nodes has those that no option has ruled out so far.
	nodes     []spec.Node
	hosts     []string
	excluded  []string
	overrides []spec.Override
	notes     []string
	faults    spec.Invalid
}

// New plans a job. after has its dependencies, as entries of that key. Any error is a [spec.Invalid].
func New(request spec.BatchJob, job *sbatch.Job, after []string, cluster []spec.Node) (*Plan, error) {
	p := &planner{Job: job, cluster: cluster, nodes: slices.Clone(cluster), notes: append([]string{}, job.Notes...)}
	p.setScript(request)
	p.setLimits()
	p.setOrder(after)
	p.setContainer()
	p.chooseNodes()
	if len(p.faults) == 0 {
		p.setSize()
	}
	if len(p.faults) > 0 {
		return nil, p.faults
	}
	p.setList("exclude", p.excluded, "exclude", "nodelist", "constraint", "partition", "exclusive")
	p.setVariables(request)
	doc, err := spec.Parse([]byte("kind: command"), slices.Concat(p.overrides, job.Overrides)...)
	if err != nil {
		return nil, err
	}
	doc.Held = job.Has("hold")
	return &Plan{Document: doc, Nodes: p.nodes, Notes: p.notes}, nil
}

func (p *planner) setScript(request spec.BatchJob) {
	p.overrides = append(p.overrides, spec.Override{Key: "command", Value: p.Script, Verbatim: true, Origin: cmp.Or(request.File, "sbatch")})
	name := p.name(request.File)
	p.setText("name", name, "job-name")
	p.setText("slurm.job_name", name, "job-name")
	p.setList("slurm.args", request.Args)
	p.setText("workdir", string(request.Workdir), "chdir", "folder")
	p.setText("slurm.submit_dir", request.SubmitDir)
	p.setText("notes", p.Text("comment"), "comment")
	for _, stream := range []string{"output", "error", "input"} {
		p.setText("slurm."+stream, p.Text(stream), stream)
	}
	p.setFlag("slurm.append", p.Append, "open-mode")
	p.setFlag("slurm.no_requeue", p.NoRequeue, "no-requeue")
}

// name takes any that Slurm does, and makes it fit on one line of a list.
func (p *planner) name(file string) string {
	const longest = 200
	byDefault := "sbatch"
	switch {
	case p.Has("wrap"):
		byDefault = "wrap"
	case file != "":
		byDefault = path.Base(file)
	}
	name := []rune(cmp.Or(p.Text("job-name"), byDefault))
	for i, r := range name {
		if unicode.IsControl(r) {
			name[i] = ' '
		}
	}
	return string(name[:min(len(name), longest)])
}

func (p *planner) setLimits() {
	p.setNumber("priority", p.Priority, "priority", "nice")
	if p.Time > 0 {
		p.setText("timeout", p.Time.String(), "time")
	}
	if p.Signal == nil {
		return
	}
	before := max(p.Signal.Before, time.Second)
	if p.Time > 0 && before >= p.Time {
		before = p.Time - min(time.Second, p.Time/2)
		p.notef("signal", "%v is not less than --time, so the signal comes at once, as in Slurm", spec.Duration(p.Signal.Before))
	}
	p.setText("signal.name", string(p.Signal.Name), "signal")
	p.setText("signal.before", before.String(), "signal")
	p.setFlag("slurm.signal_batch", p.Signal.BatchOnly, "signal")
}

// setOrder sets the dependencies and the array.
func (p *planner) setOrder(after []string) {
	p.setList("after", after, "dependency")
	indexes := p.Array.Indexes
	if len(indexes) == 0 {
		return
	}
	values := make([]string, len(indexes))
	for i, index := range indexes {
		values[i] = strconv.Itoa(index)
	}
	p.setList("matrix."+spec.ArrayTaskVariable, values, "array")
	p.setNumber("slurm.array.count", len(indexes), "array")
	p.setNumber("slurm.array.min", indexes[0], "array")
	p.setNumber("slurm.array.max", indexes[len(indexes)-1], "array")
	p.setNumber("slurm.array.step", p.Array.Step(), "array")
	if p.Dependencies.Singleton {
		p.setNumber("max_parallel", 1, "dependency")
		return
	}
	p.setNumber("max_parallel", p.Array.MaxParallel, "array")
}

// setContainer takes pyxis's flags.
func (p *planner) setContainer() {
	if !p.Has("container-image") {
		for _, option := range []string{"container-mounts", "container-workdir"} {
			if p.Has(option) {
				p.notef(option, "changes nothing without --container-image")
			}
		}
		return
	}
	image, err := spec.ImageFromPyxis(p.Text("container-image"))
	if err != nil {
		p.failf("container-image", "%.100q %v", p.Text("container-image"), err)
	}
	p.setText("image", image, "container-image")
	p.setList("mounts", strings.FieldsFunc(p.Text("container-mounts"), func(r rune) bool { return r == ',' }), "container-mounts")
	if folder := p.Text("container-workdir"); folder != "" {
		p.setList("wrapper", []string{"/bin/sh", "-c", `cd "$0" && exec "$@"`, folder}, "container-workdir")
	}
}

// setVariables sets those of Slurm's that only repeat an option.
func (p *planner) setVariables(request spec.BatchJob) {
	p.setText("env.SLURM_SUBMIT_HOST", request.Host)
	for _, echo := range [][2]string{
		{"SLURM_JOB_PARTITION", "partition"}, {"SLURM_JOB_ACCOUNT", "account"}, {"SLURM_JOB_QOS", "qos"}, {"SLURM_JOB_RESERVATION", "reservation"},
		{"SLURM_JOB_DEPENDENCY", "dependency"}, {"SLURM_GPUS", "gpus"}, {"SLURM_GPUS_PER_NODE", "gpus-per-node"},
		{"SLURM_CPUS_PER_GPU", "cpus-per-gpu"}, {"SLURM_NTASKS_PER_GPU", "ntasks-per-gpu"},
	} {
		p.setText("env."+echo[0], p.Text(echo[1]), echo[1])
	}
	name := map[sbatch.Unit]string{sbatch.PerNode: "NODE", sbatch.PerCPU: "CPU", sbatch.PerGPU: "GPU"}[p.MemoryPer]
	if p.Memory > 0 {
		p.setText("env.SLURM_MEM_PER_"+name, strconv.FormatInt(int64(p.Memory/spec.MinMemory), 10))
	}
}

// The setters leave a key out if its value is zero. options are those that may be behind it.

func (p *planner) setText(key, value string, options ...string) {
	if value != "" {
		p.overrides = append(p.overrides, spec.Override{Key: key, Value: value, Verbatim: true, Origin: p.Origin(options...)})
	}
}

func (p *planner) setNumber(key string, value int, options ...string) {
	if value != 0 {
		p.setText(key, strconv.Itoa(value), options...)
	}
}

func (p *planner) setFlag(key string, value bool, options ...string) {
	if value {
		p.setText(key, "true", options...)
	}
}

func (p *planner) setList(key string, values []string, options ...string) {
	if len(values) > 0 {
		p.overrides = append(p.overrides, spec.Override{Key: key, Args: values, Origin: p.Origin(options...)})
	}
}

func (p *planner) notef(option, format string, args ...any) {
	p.notes = append(p.notes, p.Origin(option)+" "+fmt.Sprintf(format, args...))
}

func (p *planner) failf(option, format string, args ...any) {
	p.faults = append(p.faults, p.Fault(option, format, args...))
}

// given is the first of some options that the job has, or the last of them.
func (p *planner) given(options ...string) string {
	for _, option := range options {
		if p.Has(option) {
			return option
		}
	}
	return options[len(options)-1]
}
