package sbatch

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"ringside/spec"
)

// Job is what a batch job asks for. A zero field is an option that was not given.
type Job struct {
	Script string

	LeastNodes, MostNodes   int
	Tasks, TasksPerNode     int
	TaskPerGPU              bool
	GPUs, GPUsPerNode       int
	GPUsPerTask             int
	GPUType                 string
	CPUsPerTask, CPUsPerGPU int
	CPUsPerNode             int
	Memory                  spec.Memory
	MemoryPer               Unit
	Time                    time.Duration
	Signal                  *Signal
	Priority                int
	Append, NoRequeue       bool
	Constraint              Constraint
	Array                   Array
	Dependencies            Dependencies
	Export                  Export
	Overrides               []spec.Override
	// Notes are for the submitter: what changes nothing here, or is done in another way.
	Notes []string

	uses   map[string]use
	faults spec.Invalid
}

// Unit is what an amount of memory is for.
type Unit int

// The units.
const (
	PerNode Unit = iota
	PerCPU
	PerGPU
)

// use is the last setting of an option, and where it was made.
type use struct{ origin, value string }

// commandLine is the origin of an option that no file or variable has.
const commandLine = "sbatch"

const maxMessages = 50

// Read takes a job's options from its script, then from its variables, and then from its command line.
// Any error is a [spec.Invalid] with all that is wrong.
func Read(request spec.BatchJob) (*Job, error) {
	j := &Job{Script: request.Script, Export: Export{All: true}, uses: map[string]use{}}
	file := cmp.Or(request.File, "script")
	settings, rest, errs := Options.Parse(request.Options)
	command, wraps := Wrapped(settings)
	if !wraps {
		j.checkScript(file)
		j.readDirectives(file)
	}
	j.readVariables(request.Variables)
	for _, setting := range settings {
		j.apply(commandLine, setting)
	}
	for _, err := range errs {
		j.failf(commandLine, "%v", err)
	}
	if len(rest) > 0 && len(errs) == 0 {
		j.failf(commandLine, "%.60q is not an option", rest[0])
	}
	if wraps {
		if request.Script != "" || len(request.Args) > 0 {
			j.failf(commandLine, "--wrap takes the place of a script and its arguments; put the whole command in quotes")
		}
		j.Script = "#!/bin/sh\n" + command + "\n"
	}
	if len(j.faults) > 0 {
		return nil, j.faults
	}
	return j, nil
}

// Wrapped finds the command of --wrap.
func Wrapped(settings []Setting) (command string, wraps bool) {
	for _, setting := range settings {
		if setting.Option.Name == "wrap" {
			command = setting.Value
			wraps = true
		}
	}
	return command, wraps
}

func (j *Job) checkScript(file string) {
	switch {
	case strings.TrimSpace(j.Script) == "":
		j.failf(file, "the script is empty")
	case !strings.HasPrefix(j.Script, "#!"):
		j.notef(file+":1", "the script does not start with #!, so bash runs it")
	}
}

func (j *Job) readVariables(variables map[string]string) {
	for i := range Options {
		option := &Options[i]
		value, set := variables[option.Variable]
		if !set || option.Variable == "" {
			continue
		}
		if option.Value == None {
			number, _ := strconv.Atoi(value) // 0 if it is no number
			if value != "" && !strings.EqualFold(value, "yes") && number == 0 {
				continue
			}
		}
		if option.Value == Required && value == "" {
			continue
		}
		j.apply(option.Variable, Setting{Option: option, Value: value})
	}
}

func (j *Job) apply(origin string, setting Setting) {
	option := setting.Option
	j.uses[option.Name] = use{origin: origin, value: setting.Value}
	switch {
	case option.Name == "begin" && strings.EqualFold(setting.Value, "now"):
	case option.Handling == Refused:
		j.failf(origin, "--%s is not supported; %s", option.Name, option.Note)
	case option.Handling == Noted:
		j.notef(origin, "--%s changes nothing here: %s", option.Name, option.Note)
	default:
		if err := j.set(option.Name, setting.Value); err != nil {
			j.failf(origin, "--%s %.60q %v%s", option.Name, setting.Value, err, expansionHint(origin, setting.Value))
		}
	}
}

func expansionHint(origin, value string) string {
	if origin == commandLine || !strings.Contains(value, "$") {
		return ""
	}
	return " (no shell expands an #SBATCH line, so give a variable's value on the command line)"
}

// Has reports whether an option was given.
func (j *Job) Has(option string) bool {
	_, given := j.uses[option]
	return given
}

// Text is an option's last value as it was written, or empty.
func (j *Job) Text(option string) string { return j.uses[option].value }

// Origin says where the first of these options that was given is, as in "job.sh:3: --time".
func (j *Job) Origin(options ...string) string {
	for _, option := range options {
		if j.Has(option) {
			return j.uses[option].origin + ": --" + option
		}
	}
	return commandLine
}

// Fault is an error in an option, at its line. The message is worded to follow the option's name.
func (j *Job) Fault(option, format string, args ...any) spec.FieldError {
	return spec.FieldError{Origin: cmp.Or(j.uses[option].origin, commandLine), Message: "--" + option + " " + fmt.Sprintf(format, args...)}
}

func (j *Job) failf(origin, format string, args ...any) {
	if len(j.faults) < maxMessages {
		j.faults = append(j.faults, spec.FieldError{Origin: origin, Message: fmt.Sprintf(format, args...)})
	}
}

func (j *Job) notef(origin, format string, args ...any) {
	if len(j.Notes) < maxMessages {
		j.Notes = append(j.Notes, origin+": "+fmt.Sprintf(format, args...))
	}
}
