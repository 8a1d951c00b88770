package batchjob

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"ringside/formats/sbatch"
	"ringside/spec"
)

func node(name string, device spec.DeviceKind, slots int, labels map[string]string) spec.Node {
	return spec.Node{Name: name, State: spec.NodeReady, Connected: true, Device: device, Slots: slots, Free: slots,
		Offered: spec.Resources{CPUs: 64, Memory: 512 << 30}, Labels: labels}
}

var (
	a100s = map[string]string{"gpu_model": "NVIDIA A100-SXM4-80GB", "partition": "train"}
	a10s  = map[string]string{"gpu_model": "NVIDIA A10", "partition": "debug,train", "rack": "r2"}
	mixed = []spec.Node{
		node("big-1", spec.DeviceCUDA, 8, a100s), node("big-2", spec.DeviceCUDA, 8, a100s), node("big-3", spec.DeviceCUDA, 8, a100s),
		node("small-1", spec.DeviceCUDA, 4, a10s), node("cpu-1", spec.DeviceCPU, 16, nil),
	}
	plain = []spec.Node{node("cpu-1", spec.DeviceCPU, 4, nil), node("cpu-2", spec.DeviceCPU, 4, nil)}
)

func plan(options string, cluster []spec.Node) (*Plan, error) {
	request := spec.BatchJob{File: "dir/job.sh", Script: "#!/bin/sh\n#SBATCH " + options + "\n"}
	job, err := sbatch.Read(request)
	if err != nil {
		return nil, err
	}
	return New(request, job, nil, cluster)
}

// check plans each line of options. What it wants is a part of what show gives and of the notes, or ! and a part of the error.
func check(t *testing.T, cluster []spec.Node, show func(*spec.Spec) string, wants map[string]string) {
	t.Helper()
	for options, want := range wants {
		planned, err := plan(options, cluster)
		got := fmt.Sprint("!", err)
		if err == nil {
			got = show(&planned.Spec) + "; " + strings.Join(planned.Notes, "; ")
		}
		for part := range strings.SplitSeq(want, " ... ") {
			if !strings.Contains(got, part) {
				t.Errorf("%s: got %s, want %s", options, got, want)
			}
		}
	}
}

func size(s *spec.Spec) string {
	return fmt.Sprintf("%s %dx%d cpus=%d memory=%v tasks=%d/%d", s.Device, s.Nodes, s.RanksPerNode, s.CPUs, s.Memory, s.Slurm.Tasks, s.Slurm.TasksPerNode)
}

func choice(s *spec.Spec) string { return fmt.Sprint(s.Hosts, s.Selector, s.Exclude) }

func TestSlotsAreGPUsOrElseTasks(t *testing.T) {
	check(t, mixed, size, map[string]string{
		"": "cpu 1x1 cpus=0 memory=0 tasks=0/0",
		"-N2 --ntasks-per-node=1 --gres=gpu:8 -c 60 --mem=400G": "auto 2x8 cpus=8 memory=50G tasks=0/1",
		"-N2 --ntasks-per-node=4 --gpus-per-task=1 --mem=0":     "auto 2x4 cpus=0 memory=0",
		"--gpus=16 --cpus-per-gpu=4 --mem-per-gpu=10G":          "auto 2x8 cpus=4 memory=10G",
		"--gpus=20":                           "auto 3x7 ... 20 becomes 21",
		"--gpus=9":                            "auto 3x3",
		"--gpus=8 --gpus-per-task=2":          "auto 1x8 cpus=0 memory=0 tasks=4/0",
		"-n16 --gpus-per-task=1":              "auto 2x8",
		"-N2 --gres=gpu:4 --ntasks-per-gpu=1": "auto 2x4 cpus=0 memory=0 tasks=8/0",
		"-n5 --ntasks-per-node=2":             "cpu 3x2",
		"-n4 -c2 --mem-per-cpu=1G":            "cpu 1x4 cpus=2 memory=2G",
		"--gres=gpu:0":                        "cpu 1x1",
		"-N4 -n2":                             "cpu 2x1 ... job.sh:2: --nodes is lowered from 4 to 2",
		"-N2-8 --gres=gpu:8":                  "auto 3x8",
		"-N2-8 --gres=gpu:8 --use-min-nodes":  "auto 2x8",
		"-N2 --exclusive --mem=80G":           "auto 2x8 cpus=8 memory=10G ... takes all 8 GPUs",
		"--gres=gpu:16":                       "needs 1 node with 16 GPUs, and the cluster has 0",
		"-N1 -n4 --ntasks-per-node=2":         "!dir/job.sh:2: --ntasks does not fit",
		"--gres=gpu:2 --ntasks-per-node=4 --gpus-per-task=1": "!dir/job.sh:2: --gpus-per-task comes to 4 GPUs",
		"--mem-per-gpu=1G": "!dir/job.sh:2: --mem-per-gpu needs GPUs",
		"-c 5000":          "!dir/job.sh:2: --cpus-per-task: cpus",
	})
	check(t, plain, size, map[string]string{"-n6": "cpu 2x3", "--gres=gpu:2": "auto 1x2 ... gets slots of the CPUs"})
}

func TestAJobHoldsNoMoreCoresThanItAsksFor(t *testing.T) {
	sixty := node("gpu-1", spec.DeviceCUDA, 8, nil)
	sixty.Offered.CPUs = 60
	for options, want := range map[string]int{
		"--gres=gpu:8 -c 60": 60, "--gres=gpu:4 -c 30": 30, "--gres=gpu:8 --mincpus=9": 9, "--exclusive": 60, "--gres=gpu:4 -c 30 --set cpus=2": 8,
	} {
		planned, err := plan(options, []spec.Node{sixty})
		if err != nil {
			t.Fatal(err)
		}
		if got := planned.Spec.Stated(planned.Spec.RanksPerNode).CPUs; got != want {
			t.Errorf("%s holds %d cores, want %d", options, got, want)
		}
		if notes := strings.Join(planned.Notes, "; "); strings.Contains(notes, "it waits") {
			t.Errorf("%s does not fit: %s", options, notes)
		}
	}
}

func TestNoJobWaitsForAPartitionOrAFeatureThatNoNodeHas(t *testing.T) {
	check(t, plain, choice, map[string]string{
		"-p gpu -C volta --gres=gpu:v100:1": `[] map[] [] ... --partition "gpu" does not choose nodes ... --constraint "volta" does not ... --gres "gpu:v100:1" does not`,
	})
	check(t, mixed, choice, map[string]string{
		"-p gpu":                   `!dir/job.sh:2: --partition "gpu" matches no node; their partition labels are ["debug,train" "train"]`,
		"--gres=gpu:h100:1":        "!dir/job.sh:2: --gres ... NVIDIA A10",
		"-p debug":                 "[] map[partition:debug,train] []",
		"-p train":                 "[] map[] [cpu-1]",
		"--gres=gpu:a10:1":         "[] map[gpu_model:NVIDIA A10] []",
		"--gpus=a100_80gb:1":       "[] map[gpu_model:NVIDIA A100-SXM4-80GB] []",
		"-C r2&a10":                "[] map[] [big-1 big-2 big-3 cpu-1]",
		"-C h100|a100":             "[] map[] [small-1 cpu-1]",
		"-p debug --gpus=a100:1":   "!dir/job.sh:2: --gpus ... rules out",
		"-w big-[1-2] -x small-1":  "[big-1 big-2] map[] [small-1]",
		"-w big-[1-2] -N1":         "[] map[] [big-3 small-1 cpu-1]",
		"-w big-1 -N2":             "!dir/job.sh:2: --nodelist names 1 node",
		"-w gone":                  "!dir/job.sh:2: --nodelist names gone, which has never joined",
		"--exclusive --gres=gpu:1": "[] map[] [big-1 big-2 big-3]",
	})
}

func TestOptionsBecomeKeys(t *testing.T) {
	check(t, plain, func(s *spec.Spec) string {
		return fmt.Sprintf("name=%s priority=%d timeout=%v notes=%s %v parallel=%d %+v", s.Name, s.Priority, s.Timeout, s.Notes, s.Matrix, s.MaxParallel, *s.Slurm)
	}, map[string]string{
		"--nice -t 1-0 --comment=null":            "name=job.sh priority=-100 timeout=24h notes=null",
		"-J '{a: [b\t' --nice=-5":                 "name={a: [b  priority=5",
		"-a 1-5:2%2":                              "map[SLURM_ARRAY_TASK_ID:[1 3 5]] parallel=2",
		"-o %j.o -e %j.e --open-mode=append":      "Output:%j.o Error:%j.e Input: Append:true",
		"-t 1 --signal=B:USR1@90 --no-requeue":    "SignalBatch:true NoRequeue:true ... comes at once",
		"--set timeout=2h -t 5":                   "timeout=2h",
		"-J " + strings.Repeat("x", 300) + " -t1": "timeout=1m",
	})
}

func TestAJobGetsAtLeastWhatItAsksFor(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	planned := 0
	for range 2000 {
		asked := map[string]int{}
		options := ""
		for _, name := range []string{"nodes", "ntasks", "ntasks-per-node", "gpus", "gpus-per-node", "gpus-per-task", "cpus-per-task", "mem"} {
			if random.IntN(3) == 0 {
				asked[name] = 1 + random.IntN(9)
				options += fmt.Sprintf(" --%s=%d", name, asked[name])
			}
		}
		p, err := plan(options, mixed)
		if err != nil {
			continue
		}
		planned++
		s := &p.Spec
		tasks := s.Slurm.TasksOn(0, s.Nodes)
		wantsGPUs := asked["gpus"]+asked["gpus-per-node"]+asked["gpus-per-task"] > 0
		if s.Ranks() < asked["gpus"] || s.RanksPerNode < max(asked["gpus-per-node"], tasks*asked["gpus-per-task"]) || wantsGPUs == (s.Device == spec.DeviceCPU) ||
			s.RanksPerNode*s.CPUs < tasks*asked["cpus-per-task"] || s.Stated(s.RanksPerNode).Memory < spec.Memory(asked["mem"])<<20 {
			t.Fatalf("%s gave %s", options, size(s))
		}
	}
	if planned < 1000 {
		t.Errorf("only %d of 2000 jobs were accepted", planned)
	}
}

func TestPyxissFlagsBecomeAnImageAndMounts(t *testing.T) {
	check(t, plain, func(s *spec.Spec) string { return fmt.Sprint(s.Image, s.Mounts, s.Wrapper) }, map[string]string{
		`--container-image="registry.example#team/app:v1" --container-mounts=/a:/b:ro,/c --container-workdir=/b`: "docker://registry.example/team/app:v1[/a:/b:ro /c] ... /b]",
		"--container-image=app.sqsh":  "!dir/job.sh:2: --container-image",
		"--container-mounts=/a:/b:ro": "[] []; dir/job.sh:2: --container-mounts changes nothing",
	})
}
