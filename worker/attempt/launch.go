package attempt

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/container"
	"ringside/worker/inventory"
	"ringside/worker/launch"
	"ringside/worker/rsh"
	"ringside/worker/supervisor"
)

func isExecSession(p wire.Process) bool {
	return p.Role == wire.RoleExec || p.Role == wire.RoleSSH || p.Role == wire.RoleTask
}

// plan says how one process is started.
func (a *Allocation) plan(masked *wire.Allocation, p wire.Process) (supervisor.Process, error) {
	want := unmasked(masked)
	dirs := a.workDirs(masked)
	planned := supervisor.Process{
		ID:          p.ID,
		Kind:        supervisor.KindCommand,
		Slots:       p.Slots,
		Dir:         dirs[min(p.LocalRank, len(dirs)-1)],
		ExecSession: isExecSession(p),
		NoSignal:    p.Role == wire.RoleExec,
		Shell:       want.Spec.Shell != nil && p.ID == 0,
	}
	as, err := a.node.accountFor(want.User)
	if err != nil {
		return planned, err
	}
	planned.Account = as.credential()
	if p.Task != nil {
		err := a.planTask(want, p, as, &planned)
		return planned, err
	}
	if err := a.environment(want, p, as, &planned); err != nil {
		return planned, err
	}
	if err := a.bind(want, p, &planned); err != nil {
		return planned, err
	}
	if p.Command.IsZero() {
		err = a.planBuiltIn(masked, p, as, &planned)
	} else {
		err = a.planCommand(want, p, as, &planned)
	}
	if err == nil && want.Spec.Image != "" && planned.Outer == nil {
		err = a.contain(want, imageUse{Image: want.Spec.Image, Mounts: want.Spec.Mounts, Yielding: planned.Private}, as, &planned)
	}
	return planned, err
}

// planCommand sets the arguments of a user's program, and gives a rank its metrics file.
func (a *Allocation) planCommand(want *wire.Allocation, p wire.Process, as *account, planned *supervisor.Process) error {
	command := p.Command
	if !planned.ExecSession && !want.Spec.Command.IsZero() {
		command = want.Spec.Command
	}
	args := command.Args
	if command.Script != "" {
		args = []string{shell(want), "-c", strings.ReplaceAll(command.Script, rsh.FolderPlaceholder, a.dir)}
	}
	if want.Spec.Slurm != nil && !planned.ExecSession {
		var err error
		if args, err = a.planScript(want, planned); err != nil {
			return err
		}
	}
	planned.Args = slices.Concat(want.Spec.Wrapper, args)
	if err := a.planProbe(p, as, planned); err != nil {
		return err
	}
	if p.Role != wire.RoleExec {
		planned.TensorBoard = a.planTensorBoard(want, planned)
	}
	if planned.ExecSession {
		return nil
	}
	return a.planMetrics(p, as, planned)
}

func (a *Allocation) planMetrics(p wire.Process, as *account, planned *supervisor.Process) error {
	planned.Metrics = a.path("metrics-" + strconv.Itoa(p.ID))
	planned.Env["RINGSIDE_METRICS"] = planned.Metrics
	return as.touch(planned.Metrics)
}

// shell looks on the worker's PATH, so that a spec may set any PATH of its own.
// With a wrapper it returns only the name, for the wrapper to look up.
func shell(want *wire.Allocation) string {
	if want.Spec.Image != "" {
		return container.Shell
	}
	for _, name := range []string{"bash", "/bin/bash", "sh"} {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		if len(want.Spec.Wrapper) > 0 {
			return name
		}
		return path
	}
	return "/bin/sh"
}

// planBuiltIn picks the program of a built-in rank, and writes its job file.
func (a *Allocation) planBuiltIn(want *wire.Allocation, p wire.Process, as *account, planned *supervisor.Process) error {
	program := a.node.Program.Name
	planned.Kind = supervisor.KindCPURank
	var diagnosis *wire.DiagnosisJob
	switch {
	case want.Spec.Kind == spec.KindDiagnose:
		labels := a.node.Labels
		diagnosis = &wire.DiagnosisJob{Preflight: want.Preflight != nil, Zone: labels[want.TopologyLabel], InstanceType: labels["instance_type"]}
		diagnosis.Tester, _ = inventory.RankProgram(program) // a rank that needs it reports that there is none
	case want.Device == spec.DeviceCUDA:
		planned.Kind = supervisor.KindCUDARank
		cudaProgram, err := inventory.RankProgram(program)
		if err != nil {
			return err
		}
		program = cudaProgram
	}
	root, gpus, err := a.hardware(want)
	if err != nil {
		return err
	}
	job, err := json.Marshal(wire.Job{
		Version: wire.JobVersionFor(&want.Spec), RunID: want.RunID, Attempt: want.Attempt, Spec: want.Spec, Device: want.Device,
		Rank: p.Rank, LocalRank: p.LocalRank, Node: a.node.Name, Address: a.owner.Address(),
		Socket: a.path(relaySocket), Inputs: a.inputs(want), Artifacts: a.path(artifactsFolder),
		HostRoot: root, GPUs: gpus, Diagnosis: diagnosis,
	})
	if err != nil {
		return err
	}
	path := a.path("job-" + strconv.Itoa(p.ID) + ".json")
	planned.Args = []string{program, "rank", path}
	if _, err := os.Stat(path); err == nil {
		return nil // it was ordered before, and the rank may be reading it
	}
	if err := errors.Join(os.WriteFile(path+".new", job, 0o600), as.own(path+".new")); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// hardware has what a rank needs to find its GPUs and their adapters in sysfs. A rank on the CPU needs nothing.
func (a *Allocation) hardware(want *wire.Allocation) (root string, gpus []spec.Device, err error) {
	gpus, err = launch.Devices(want, want.Slots, a.launchNode())
	if err != nil || len(gpus) == 0 {
		return "", nil, err
	}
	root, err = filepath.Abs(a.node.Root)
	return root, gpus, err
}
