package slurm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ringside/spec"
	"ringside/wire"
)

func TestCompressWritesRangesAsSlurmDoes(t *testing.T) {
	for names, want := range map[string]string{
		"node-1":                        "node-1",
		"n1 n2 n3 n7 gpu08 gpu09 gpu10": "n[1-3,7],gpu[08-10]",
		"n9 n10 n010":                   "n[9-10,010]",
		"n2 n1 head":                    "n[2,1],head",
		"10.0.0.1 10.0.0.2":             "10.0.0.1,10.0.0.2",
	} {
		if got := Compress(strings.Fields(names)); got != want {
			t.Errorf("%s gives %s, want %s", names, got, want)
		}
	}
}

func TestExpandUndoesCompress(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		names := make([]string, 1+random.IntN(12))
		for i := range names {
			names[i] = fmt.Sprintf([]string{"n%d", "n%02d", "r1-n%d", "n%d.lab", "10.0.0.%d"}[random.IntN(3)*random.IntN(3)], 7+random.IntN(5))
		}
		if got, err := Expand(Compress(names)); err != nil || !slices.Equal(got, names) {
			t.Fatalf("%v became %s, and then %v (%v)", names, Compress(names), got, err)
		}
	}
}

func TestExpandRefusesAHugeRange(t *testing.T) {
	if names, err := Expand("n[1-4000000000]"); err == nil {
		t.Errorf("got %d names, want an error", len(names))
	}
}

// placement runs srun's arguments in an idle job of two nodes, with two tasks and four cores on each.
func placement(args string) string {
	s := &spec.Spec{Nodes: 2, RanksPerNode: 2, CPUs: 2, Slurm: &spec.Slurm{TasksPerNode: 2}}
	names := []string{"a", "b"}
	srun, err := ParseSrun(strings.Fields(args+" true"), JobVariables(&wire.Allocation{Spec: *s}, names, nil))
	if err != nil {
		return err.Error()
	}
	shape, warning, err := srun.Shape(2, func(name string) int { return slices.Index(names, name) })
	if err != nil {
		return err.Error()
	}
	_, tasks, err := Place(s, []Node{NodeOf(s, 0, nil), NodeOf(s, 1, nil)}, shape)
	if err != nil {
		return err.Error()
	}
	nodes := ""
	for _, task := range tasks {
		nodes += names[task.Place]
	}
	return strings.TrimSpace(nodes + " " + warning)
}

func TestTasksGoWhereSlurmPutsThem(t *testing.T) {
	for args, want := range map[string]string{
		"": "aabb", "-n2": "ab", "-n3": "aab", "-N1": "aaaa", "-w b": "aabb", "-w b,a": "aabb", "-m cyclic:block": "abab", "--ntasks-per-node=1": "ab",
		"-N1 -n1 -w b": "b", "-N1 -n1 -x a": "b", "-N1 -n1 -r1": "b", "-n10 -O": "aaaaabbbbb", "--mpi=pmix --cpu_bind=none -lu --exclusive": "aabb",
		"-n1 -w b": "b can't run 1 processes on 2 nodes, setting nnodes to 1",
	} {
		if got := placement(args); got != want {
			t.Errorf("srun %s gives %q, want %q", args, got, want)
		}
	}
}

func TestAStepThatCannotRunIsRefusedWithItsReason(t *testing.T) {
	for args, want := range map[string]string{
		"-n9": "More processors", "-c3": "More processors", "-N3": "asks for 3 nodes", "-w c": "c is not one of the job's", "-w a -x a": "the same node",
		"--gres=gpu:1": "more GPUs", "-n0": "--ntasks=0 is not", "--pty": "--pty is not supported", "--labl": "did you mean --label",
		"-m plane=2": "use block or cyclic", "-O -n 5000": "over the limit",
	} {
		if got := placement(args); !strings.Contains(got, want) {
			t.Errorf("srun %s gives %q, want %q in it", args, got, want)
		}
	}
}

func TestStepsSideBySideShareNoGPUAndNoCore(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	started, busy := 0, 0
	for range 500 {
		s := &spec.Spec{Nodes: 1 + random.IntN(4), RanksPerNode: 4, CPUs: 2, Slurm: &spec.Slurm{}}
		nodes := make([]Node, s.Nodes)
		for place := range nodes {
			nodes[place] = NodeOf(s, place, []int{1, 3, 4, 6})
		}
		for range 6 {
			shape := wire.StepShape{Nodes: 1 + random.IntN(s.Nodes), CPUsPerTask: 1 + random.IntN(2), GPUsPerTask: random.IntN(2), GPUsPerNode: new(random.IntN(3))}
			shape.Tasks = shape.Nodes + random.IntN(3)
			step, tasks, err := Place(s, nodes, shape)
			if errors.Is(err, ErrBusy) {
				busy++
				continue
			}
			if err != nil || len(tasks) != shape.Tasks || len(step.Places) != shape.Nodes {
				t.Fatalf("%+v gives %+v (%v)", shape, step, err)
			}
			started++
			for _, task := range tasks {
				if slices.ContainsFunc(task.GPUs, func(slot int) bool { return slices.Contains(nodes[task.Place].HeldGPUs, slot) }) {
					t.Fatalf("%+v gets a GPU that is held in %+v", task, nodes[task.Place])
				}
			}
			for _, task := range tasks {
				node := &nodes[task.Place]
				node.HeldCPUs += task.CPUs
				node.HeldGPUs = append(node.HeldGPUs, task.GPUs...)
				if node.HeldCPUs > node.CPUs {
					t.Fatalf("%+v overfills %+v", shape, node)
				}
			}
		}
	}
	if started == 0 || busy == 0 {
		t.Errorf("%d steps started and %d had to wait, want some of each", started, busy)
	}
}

func TestALauncherIsFoundInATasksCommandOrScript(t *testing.T) {
	read := func(name string) string { return map[string]string{"run.sh": "set -e\nexec torchrun train.py\n"}[name] }
	for command, want := range map[string]bool{
		"torchrun|train.py": true, "python|-m|torch.distributed.run|train.py": true, "bash|-c|cd x && accelerate launch train.py": true,
		"bash|run.sh": true, "conda|run|torchrun|train.py": true, "python|train.py": false, "bash|other.sh": false,
		"python|train.py|--strategy|deepspeed": false, "python|train.py|--launcher|torchrun|--lr|1": false,
	} {
		if got := StartsRanks(strings.Split(command, "|"), read); got != want {
			t.Errorf("%s gives %v, want %v", command, got, want)
		}
	}
}

func TestAListOfTooManyHostsNamesItsOwnLimit(t *testing.T) {
	_, err := Expand("first n[1-70000]")
	if err == nil || !strings.HasSuffix(err.Error(), "past 65536 names") {
		t.Errorf("got %v, want the limit of 65536 names", err)
	}
}
