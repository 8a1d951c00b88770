package attempt

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/inventory"
	"ringside/worker/launch"
	"ringside/worker/rsh"
	"ringside/worker/supervisor"
)

func secretsOf(want *wire.Allocation) map[string]string {
	values := map[string]string{}
	maps.Copy(values, want.Secrets)
	maps.Copy(values, want.Masked)
	return values
}

// unmasked is the allocation with its secrets' values in the places of their masks.
func unmasked(want *wire.Allocation) *wire.Allocation {
	var pairs []string
	for name, value := range secretsOf(want) {
		pairs = append(pairs, spec.SecretMask(name), value)
	}
	plain := *want
	plain.Spec.Rewrite(strings.NewReplacer(pairs...).Replace)
	return &plain
}

// maxSecretGrowth bounds what secrets' values add to a spec that mentions them.
const maxSecretGrowth = 512 << 10

// secretGrowth is how many bytes [unmasked] would add.
func secretGrowth(want *wire.Allocation) (growth int) {
	secrets := secretsOf(want)
	copied := want.Spec
	copied.Rewrite(func(text string) string {
		for name, value := range secrets {
			growth += strings.Count(text, spec.SecretMask(name)) * len(value)
		}
		return text
	})
	return growth
}

func isExecSession(p wire.Process) bool { return p.Role == wire.RoleExec || p.Role == wire.RoleSSH }

// plan says how one process is started.
func (a *Allocation) plan(masked *wire.Allocation, p wire.Process) (supervisor.Process, error) {
	want, dirs := unmasked(masked), a.workDirs(masked)
	planned := supervisor.Process{ID: p.ID, Kind: supervisor.KindCommand, Slots: p.Slots, Dir: dirs[min(p.LocalRank, len(dirs)-1)], ExecSession: isExecSession(p)}
	as, err := a.node.accountFor(want.User)
	if err != nil {
		return planned, err
	}
	planned.Account = as.credential()
	if err := a.environment(want, p, as, &planned); err != nil {
		return planned, err
	}
	if err := a.bind(want, p, &planned); err != nil {
		return planned, err
	}
	if p.Command.IsZero() {
		return planned, a.planBuiltIn(masked, p, as, &planned)
	}
	command := p.Command
	if !planned.ExecSession && !want.Spec.Command.IsZero() {
		command = want.Spec.Command
	}
	if planned.Args = command.Args; command.Script != "" {
		planned.Args = []string{shell(want), "-c", strings.ReplaceAll(command.Script, rsh.ShareFolder, a.dir)}
	}
	planned.Args = slices.Concat(want.Spec.Wrapper, planned.Args)
	if planned.ExecSession {
		return planned, nil
	}
	planned.Metrics = a.path("metrics-" + strconv.Itoa(p.ID))
	planned.Env["RINGSIDE_METRICS"] = planned.Metrics
	file, err := os.OpenFile(planned.Metrics, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return planned, err
	}
	return planned, errors.Join(file.Close(), as.own(planned.Metrics))
}

// shell is sought on the worker's PATH, so that a script may set any of its own. Behind a wrapper, it is the wrapper's to find.
func shell(want *wire.Allocation) string {
	for _, name := range []string{"bash", "/bin/bash", "sh"} {
		if path, err := exec.LookPath(name); err == nil && len(want.Spec.Wrapper) > 0 {
			return name
		} else if err == nil {
			return path
		}
	}
	return "/bin/sh"
}

func (a *Allocation) planBuiltIn(want *wire.Allocation, p wire.Process, as *account, planned *supervisor.Process) (err error) {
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
		if program, err = inventory.RankProgram(program); err != nil {
			return err
		}
	}
	root, gpus, err := a.hardware(want)
	if err != nil {
		return err
	}
	address := a.owner.Address()
	job, err := json.Marshal(wire.Job{
		Version: wire.JobVersion, RunID: want.RunID, Attempt: want.Attempt, Spec: want.Spec, Device: want.Device,
		Rank: p.Rank, LocalRank: p.LocalRank, Node: a.node.Name, Address: address,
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
