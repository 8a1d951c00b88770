package attempt

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"ringside/formats/slurm"
	"ringside/spec"
	"ringside/wire"
	"ringside/worker/launch"
	"ringside/worker/proc"
	"ringside/worker/rsh"
	"ringside/worker/supervisor"
)

// planTask says how one of srun's tasks is started. What is wrong with only this task fails the task, and not the allocation.
func (a *Allocation) planTask(want *wire.Allocation, p wire.Process, as *account, planned *supervisor.Process) error {
	planned.Task = &supervisor.Task{ID: p.Task.ID}
	planned.NoSignal = want.Spec.Slurm == nil || want.Spec.Slurm.SignalBatch
	planned.Args = []string{"srun"}
	planned.Env = map[string]string{}
	err := a.planLaunch(want, p, as, planned)
	if cause, is := errors.AsType[*spec.Cause](err); is {
		planned.Task.Failure = cause
		return nil
	}
	return err
}

func (a *Allocation) planLaunch(want *wire.Allocation, p wire.Process, as *account, planned *supervisor.Process) error {
	step, launch, err := stepOf(want, p.Task)
	if err != nil {
		return err
	}
	planned.Task.Address = launch.Address
	planned.Task.Seed = launch.Seed
	planned.Task.Merged = launch.Merged
	a.relocate(launch)
	planned.Args = launch.Args
	planned.Dir = launch.Dir
	if err := a.taskEnvironment(want, p, step, launch, planned); err != nil {
		return err
	}
	if err := a.ensureTaskDir(launch.Dir, as); err != nil {
		if want.Spec.Image == "" {
			return err
		}
		launch.Workdir = cmp.Or(launch.Workdir, launch.Dir) // The script runs in an image, which may have it.
		planned.Dir = a.workDirs(want)[0]
	}
	if err := a.bind(want, p, planned); err != nil {
		return err
	}
	if err := a.planProbe(p, as, planned); err != nil {
		return err
	}
	planned.TensorBoard = a.planTensorBoard(want, planned)
	if err := a.planMetrics(p, as, planned); err != nil {
		return err
	}
	return a.containTask(want, p.Task.Step, launch, as, planned)
}

// containTask puts a task into its step's image, or else into its job's, if there is one.
func (a *Allocation) containTask(want *wire.Allocation, step int, launch *wire.StepLaunch, as *account, planned *supervisor.Process) error {
	use := imageUse{Image: cmp.Or(launch.Image, want.Spec.Image), Mounts: slices.Concat(want.Spec.Mounts, launch.Mounts), Workdir: launch.Workdir, Step: step}
	if use.Image == "" {
		return nil
	}
	if launch.Image != "" { // As under pyxis, the image's ENV wins over srun's environment.
		for name, value := range launch.Env {
			isList := name == "PATH" || name == "PYTHONPATH"
			if (isList || planned.Env[name] == value) && !slices.Contains(launch.KeptEnv, name) && !strings.HasSuffix(name, "_VISIBLE_DEVICES") {
				use.Yielding = append(use.Yielding, name)
			}
		}
	}
	if err := a.contain(want, use, as, planned); err != nil {
		return err
	}
	planned.Outer[supervisor.TaskVariable] = strconv.Itoa(planned.ID)
	return nil
}

func stepOf(want *wire.Allocation, task *wire.Task) (wire.Step, *wire.StepLaunch, error) {
	var launch wire.StepLaunch
	for _, step := range want.Job.Steps {
		if step.Number == task.Step && json.Unmarshal(step.Launch, &launch) == nil && len(launch.Args) > 0 && len(launch.Names) == len(want.Layout.Nodes) {
			return step.Step, &launch, nil
		}
	}
	return wire.Step{}, nil, &spec.Cause{Code: spec.CauseBadInput, Evidence: fmt.Sprintf("the server cannot open what srun sent for step %d", task.Step),
		Advice: "Give all servers the same key for secrets."}
}

// relocate turns paths into the allocation's folder on srun's node into paths into this one's.
// Workers on one machine go on using the same folder, as if it were shared storage.
func (a *Allocation) relocate(launch *wire.StepLaunch) {
	if _, err := os.Stat(launch.Origin); err == nil || launch.Origin == "" {
		return
	}
	here := strings.NewReplacer(launch.Origin, a.dir)
	launch.Dir = here.Replace(launch.Dir)
	for _, words := range [][]string{launch.Args, launch.Mounts} {
		for i, word := range words {
			words[i] = here.Replace(word)
		}
	}
	for name, value := range launch.Env {
		launch.Env[name] = here.Replace(value)
	}
	launch.Workdir = here.Replace(launch.Workdir)
	launch.Origin = a.dir
}

// taskEnvironment is srun's environment, with this node's part of Ringside's variables and the task's part of Slurm's.
func (a *Allocation) taskEnvironment(want *wire.Allocation, p wire.Process, step wire.Step, from *wire.StepLaunch, planned *supervisor.Process) error {
	visible := *want
	visible.Slots = p.Slots
	own, defaults, err := launch.Environment(&visible, p, a.launchNode())
	if err != nil {
		return err
	}
	var stepSlots []int
	for _, other := range want.Processes {
		if other.Task != nil && other.Task.Step == p.Task.Step {
			stepSlots = append(stepSlots, other.Slots...)
		}
	}
	stepGPUs, err := a.gpuIndexes(want, slices.Compact(slices.Sorted(slices.Values(stepSlots))))
	if err != nil {
		return err
	}
	gpus, err := a.gpuIndexes(want, p.Slots)
	if err != nil {
		return err
	}
	env := planned.Env
	maps.Copy(env, from.Env)
	for _, name := range []string{"SLURM_GPUS_ON_NODE", "SLURM_STEP_GPUS", wire.TaskRankVariable} {
		delete(env, name)
	}
	maps.Copy(env, own)
	maps.Copy(env, slurm.TaskVariables(want, p, step, from.Names, gpus, len(stepGPUs)))
	if rank := p.Task.WorldRank(); rank != nil {
		env[wire.TaskRankVariable] = strconv.Itoa(*rank)
	}
	env["PWD"] = from.Dir
	env["PATH"] = strings.TrimSuffix(a.slurmBin()+":"+withoutEntry(env["PATH"], from.Origin+"/"+binFolder+"/."), ":")
	if a.probed() {
		env["PYTHONPATH"] = withoutEntry(env["PYTHONPATH"], from.Origin+"/"+probeLink)
	}
	a.addOwnVariables(want, env)
	env[supervisor.TaskVariable] = strconv.Itoa(p.ID)
	env[rsh.SocketVariable] = a.path(relaySocket)
	if want.Spec.EndsStandstills() {
		a.recorderDefaults(defaults)
	}
	planned.Defaults = defaults
	return nil
}

// withoutEntry takes a folder out of a list like PATH.
func withoutEntry(list, folder string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(list, ":"), func(entry string) bool { return entry == folder }), ":")
}

// ensureTaskDir makes a folder that the script has made in its own node's copy of the work folder. Any other has to be there.
func (a *Allocation) ensureTaskDir(dir string, as *account) error {
	var missing error
	err := proc.AsAccount(as.credential(), func() {
		if strings.HasPrefix(dir, a.path(workFolder)+"/") || strings.HasPrefix(dir, a.commonWorkDir()+"/") && a.ownsCommonWorkDir() {
			_ = os.MkdirAll(dir, 0o777) // the check says what is wrong
		}
		missing = checkPath(dir, true)
	})
	if err != nil || missing == nil {
		return err
	}
	return &spec.Cause{Code: spec.CauseMissingPath, Evidence: fmt.Sprintf("srun's folder %.1000s %v", dir, missing),
		Advice: "Run srun in a folder that all the job's nodes have, or name one with --chdir."}
}
