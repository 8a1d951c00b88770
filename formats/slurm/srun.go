package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"ringside/formats/sbatch"
)

// Srun is what a command line of srun asks for.
type Srun struct {
	Command []string
	Export  sbatch.Export
	// Variables are the SLURM_ variables that its options change for its tasks.
	Variables                     map[string]string
	Dir, Input, Output, Error     string
	Append, Label, Unbuffered     bool
	KillOnBadExit                 bool
	Quiet, Help, Version          bool
	Wait, Time                    time.Duration
	JobID                         string
	Image, Workdir, ContainerName string
	Mounts, ContainerEnv          []string

	given, inherited    counts
	mostNodes, relative int
	nodelist, exclude   []string
	gpus, gpusPerNode   *int
	unbound             bool
	overlap, overcommit bool
	cyclic              bool
}

// counts are the options that a step takes from its job's variables, unless its command line has them.
type counts struct{ nodes, tasks, tasksPerNode, cpusPerTask, gpusPerTask int }

// srunVariables stand for options. Of two for one option, the later wins.
var srunVariables = [][2]string{
	{"SLURM_NNODES", "nodes"}, {"SLURM_JOB_NUM_NODES", "nodes"}, {"SLURM_NPROCS", "ntasks"}, {"SLURM_NTASKS", "ntasks"},
	{"SLURM_NTASKS_PER_NODE", "ntasks-per-node"}, {"SLURM_CPUS_PER_TASK", "cpus-per-task"}, {"SRUN_CPUS_PER_TASK", "cpus-per-task"},
	{"SLURM_GPUS_PER_TASK", "gpus-per-task"}, {"SLURM_GPU_BIND", "gpu-bind"}, {"SLURM_EXPORT_ENV", "export"}, {"SRUN_EXPORT_ENV", "export"},
	{"SLURM_KILL_BAD_EXIT", "kill-on-bad-exit"}, {"SLURM_WAIT", "wait"}, {"SLURM_LABELIO", "label"}, {"SLURM_UNBUFFEREDIO", "unbuffered"},
	{"SLURM_OVERLAP", "overlap"}, {"SLURM_OVERCOMMIT", "overcommit"}, {"SLURM_OPEN_MODE", "open-mode"},
}

// ParseSrun reads srun's arguments, over the defaults in its environment.
func ParseSrun(args []string, env map[string]string) (*Srun, error) {
	s := &Srun{Export: sbatch.Export{All: true}, Variables: map[string]string{}}
	for _, entry := range srunVariables {
		name := entry[0]
		option := SrunOptions.Named(entry[1])
		if env[name] == "" || option.Value == flag && env[name] == "0" {
			continue
		}
		if err := s.set(option.Name, env[name]); err != nil {
			return nil, fmt.Errorf("%s=%.80s %w", name, env[name], err)
		}
	}
	s.inherited = s.given
	s.given = counts{}
	s.mostNodes = 0
	settings, command, errs := SrunOptions.Parse(args)
	for _, setting := range settings {
		switch option := setting.Option; option.Handling {
		case sbatch.Refused:
			errs = append(errs, fmt.Errorf("--%s is not supported: %s", option.Name, option.Note))
		case sbatch.Honoured:
			if err := s.set(option.Name, setting.Value); err != nil {
				errs = append(errs, fmt.Errorf("--%s=%.80s %w", option.Name, setting.Value, err))
			}
		case sbatch.Noted:
		}
	}
	s.Command = command
	return s, errors.Join(errs...)
}

// set takes one option. Its error is worded to follow the option's name and value.
func (s *Srun) set(name, value string) (err error) {
	flags := map[string]*bool{"label": &s.Label, "unbuffered": &s.Unbuffered, "overlap": &s.overlap, "overcommit": &s.overcommit,
		"quiet": &s.Quiet, "help": &s.Help, "version": &s.Version}
	texts := map[string]*string{"chdir": &s.Dir, "input": &s.Input, "output": &s.Output, "error": &s.Error, "jobid": &s.JobID,
		"container-workdir": &s.Workdir, "container-name": &s.ContainerName, "container-image": &s.Image}
	numbers := map[string]*int{"ntasks": &s.given.tasks, "ntasks-per-node": &s.given.tasksPerNode, "tasks-per-node": &s.given.tasksPerNode,
		"cpus-per-task": &s.given.cpusPerTask}
	switch {
	case flags[name] != nil:
		*flags[name] = true
		return nil
	case texts[name] != nil:
		*texts[name] = value
		return nil
	case numbers[name] != nil:
		*numbers[name], err = sbatch.ParseCount(value)
		return err
	}
	switch name {
	case "nodes":
		s.given.nodes, s.mostNodes, err = sbatch.ParseNodes(value)
	case "nodelist":
		s.nodelist, err = parseNodelist(value)
	case "exclude":
		s.exclude, err = parseNodelist(value)
	case "relative":
		s.relative, err = parseWhole(value)
	case "distribution":
		err = s.setDistribution(value)
	case "export":
		s.Export, err = sbatch.ParseExport(value)
	case "open-mode":
		s.Append = strings.HasPrefix(strings.ToLower(value), "a")
		if !s.Append && !strings.HasPrefix(strings.ToLower(value), "t") {
			err = errors.New("is neither append nor truncate")
		}
	case "kill-on-bad-exit":
		var number int
		number, err = parseWhole(cmp.Or(value, "1"))
		s.KillOnBadExit = number > 0
	case "wait":
		var seconds int
		seconds, err = parseWhole(value)
		s.Wait = time.Duration(seconds) * time.Second
	case "time":
		s.Time, err = sbatch.ParseTime(value)
	case "job-name":
		s.Variables["SLURM_JOB_NAME"] = value
	case "container-mounts":
		s.Mounts = append(s.Mounts, strings.FieldsFunc(value, isComma)...)
	case "container-env":
		s.ContainerEnv = append(s.ContainerEnv, strings.FieldsFunc(value, isComma)...)
	default:
		err = s.setGPUs(name, value)
	}
	return err
}

func isComma(r rune) bool { return r == ',' }

func parseWhole(text string) (int, error) {
	number, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, errors.New("is not a whole number")
	}
	return int(number), nil
}

func parseNodelist(text string) ([]string, error) {
	names, err := Expand(text)
	if err != nil {
		return nil, errors.New("is not a list of nodes, such as node-[1-3,7]")
	}
	return names, nil
}

// setDistribution reads only the part about nodes. The rest is about cores, to which tasks are not bound.
func (s *Srun) setDistribution(value string) error {
	nodes := value[:strings.IndexAny(value+":", ":,")]
	if !slices.Contains([]string{"block", "cyclic", "*"}, nodes) {
		return errors.New("is not supported; use block or cyclic")
	}
	s.cyclic = nodes == "cyclic"
	return nil
}

func (s *Srun) setGPUs(name, value string) (err error) {
	var gpus sbatch.GPUs
	switch name {
	case "gpu-bind":
		kind := strings.TrimPrefix(value, "verbose,")
		s.unbound = kind == "none"
		if !s.unbound && kind != "closest" && kind != "verbose" {
			return errors.New("is not supported; use --gpus-per-task, or none")
		}
		return nil
	case "gres":
		var others []string
		gpus, others, err = sbatch.ParseGres(value)
		if gpus.Count == 0 && len(others) > 0 {
			return err
		}
	default:
		gpus, err = sbatch.ParseGPUs(value)
	}
	switch {
	case name == "gpus":
		s.gpus = &gpus.Count
	case name == "gpus-per-task" && gpus.Count > 0:
		s.given.gpusPerTask = gpus.Count
	default:
		s.gpusPerNode = &gpus.Count
	}
	return err
}
