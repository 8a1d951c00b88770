package batchjob

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"ringside/formats/sbatch"
	"ringside/scheduler/placement"
	"ringside/spec"
)

// perNode is what a job needs of each node, if it has a certain number of them.
type perNode struct {
	nodes, tasks, gpus int
	cpus               int // 0 if the job does not say
	memory             spec.Memory
}

// slots is one for each GPU or, in a job with none, for each task.
func (n perNode) slots() int { return cmp.Or(n.gpus, n.tasks) }

// asSpec has the keys that placement goes by.
func (n perNode) asSpec() *spec.Spec {
	memory := divideUp(n.memory, spec.Memory(n.slots())*spec.MinMemory) * spec.MinMemory
	keys := &spec.Spec{Kind: spec.KindCommand, RanksPerNode: n.slots(), CPUs: divideUp(n.cpus, n.slots()), Memory: memory, Slurm: &spec.Slurm{}}
	if n.cpus%n.slots() != 0 {
		keys.Slurm.CPUsPerNode = n.cpus
	}
	return keys
}

func (n perNode) String() string {
	text := spec.Count(n.tasks, "task")
	if n.gpus > 0 {
		text = spec.Count(n.gpus, "GPU")
	}
	if n.cpus > 0 {
		text += ", " + spec.Count(n.cpus, "core")
	}
	if n.memory > 0 {
		text += ", " + n.memory.String() + " of memory"
	}
	return text
}

func divideUp[T int | spec.Memory](amount, parts T) T { return (amount + parts - 1) / parts }

func (p *planner) wantsGPUs() bool {
	return p.GPUs > 0 || p.GPUsPerNode > 0 || p.GPUsPerTask > 0 || p.TaskPerGPU
}

// setSize chooses the number of nodes, and sets what each has to give.
func (p *planner) setSize() {
	device := p.chooseDevice()
	tasks := p.tasks()
	least, most := p.nodeRange(tasks)
	if least > most {
		p.failf(p.given("ntasks", "gpus", "nodes"), "does not fit the other counts: the job needs at least %s, and can use at most %d", spec.Count(least, "node"), most)
		return
	}
	needs := p.fewestNodes(least, most, tasks, device)
	if p.LeastNodes < p.MostNodes {
		needs = p.mostIdleNodes(needs, most, tasks, device)
		p.notef("nodes", "%s is settled now: the job gets %s", p.Text("nodes"), spec.Count(needs.nodes, "node"))
	}
	if !p.checkGPUs(needs) {
		return
	}
	if p.TaskPerGPU {
		p.setNumber("slurm.gpus_per_task", 1, "ntasks-per-gpu")
		tasks = cmp.Or(tasks, needs.nodes*needs.tasks)
	}
	holding := p.holding(needs, device)
	if len(holding) < needs.nodes {
		p.notes = append(p.notes, fmt.Sprintf("the job needs %s with %v, and the cluster has %d; it waits until more join", spec.Count(needs.nodes, "node"), needs, len(holding)))
	}
	keys := needs.asSpec()
	if p.Has("exclusive") {
		keys = p.takeWholeNodes(needs, holding, device)
	}
	p.setList("hosts", p.hosts, "nodelist")
	p.setNumber("nodes", needs.nodes, "nodes", "ntasks", "gpus")
	p.setNumber("ranks_per_node", keys.RanksPerNode, p.gpuOption(), "ntasks-per-node", "ntasks")
	p.setNumber("cpus", keys.CPUs, "cpus-per-task", "cpus-per-gpu", "mincpus")
	if keys.Memory > 0 {
		p.setText("memory", strconv.FormatInt(int64(keys.Memory), 10), "mem", "mem-per-cpu", "mem-per-gpu")
	}
	p.setNumber("slurm.cpus_per_node", keys.Slurm.CPUsPerNode, "cpus-per-task", "mincpus")
	p.setFlag("slurm.wants_gpus", p.wantsGPUs(), p.gpuOption())
	p.setNumber("slurm.ntasks", tasks, "ntasks")
	p.setNumber("slurm.ntasks_per_node", p.TasksPerNode, "ntasks-per-node")
	p.setNumber("slurm.cpus_per_task", p.CPUsPerTask, "cpus-per-task")
	p.setNumber("slurm.gpus_per_task", p.GPUsPerTask, "gpus-per-task")
}

// chooseDevice returns what the job's slots will be, and leaves only the nodes that have that.
func (p *planner) chooseDevice() spec.DeviceKind {
	if !p.wantsGPUs() && !p.Has("exclusive") {
		p.setText("device", string(spec.DeviceCPU))
		return spec.DeviceCPU
	}
	for _, device := range []spec.DeviceKind{spec.DeviceCUDA, spec.DeviceROCm, spec.DeviceAscend} {
		if nodes := filter(p.nodes, func(node spec.Node) bool { return node.Device == device }); len(nodes) > 0 {
			p.nodes = nodes
			return device
		}
	}
	if p.wantsGPUs() && len(p.nodes) > 0 {
		p.notef(p.gpuOption(), "gets slots of the CPUs, since no node that the job may use has a GPU")
	}
	return spec.DeviceCPU
}

// tasks is the number in the whole job, or 0 if that follows from the nodes.
func (p *planner) tasks() int {
	if p.Tasks == 0 && p.GPUs > 0 && p.GPUsPerTask > 0 {
		return max(p.GPUs/p.GPUsPerTask, 1)
	}
	return p.Tasks
}

// nodeRange is the numbers of nodes that the options allow.
func (p *planner) nodeRange(tasks int) (least, most int) {
	least = cmp.Or(len(p.hosts), p.LeastNodes, 1)
	most = cmp.Or(len(p.hosts), p.MostNodes, spec.MaxRanks)
	if tasks > 0 && tasks < least {
		p.notef("nodes", "is lowered from %d to %d, the number of tasks, as in Slurm", least, tasks)
		least = tasks
	}
	if tasks > 0 && p.TasksPerNode > 0 {
		least = max(least, divideUp(tasks, p.TasksPerNode))
	}
	if p.GPUs > 0 && p.GPUsPerNode > 0 {
		least = max(least, divideUp(p.GPUs, p.GPUsPerNode))
	}
	if gpus := tasks * p.GPUsPerTask; gpus > 0 && p.GPUsPerNode > 0 {
		least = max(least, divideUp(gpus, p.GPUsPerNode))
	}
	return least, min(most, cmp.Or(tasks, most), cmp.Or(p.GPUs, most))
}

// fewestNodes is the job on as few nodes as hold it, and if possible on a number that divides its --gpus.
func (p *planner) fewestNodes(least, most, tasks int, device spec.DeviceKind) perNode {
	var uneven perNode
	for nodes := least; nodes <= min(most, len(p.nodes)); nodes++ {
		needs := p.needsOn(nodes, tasks)
		switch {
		case len(p.holding(needs, device)) < nodes:
		case p.GPUs%nodes == 0:
			return needs
		case uneven.nodes == 0:
			uneven = needs
		case nodes > 2*uneven.nodes:
			return uneven
		}
	}
	return cmp.Or(uneven, p.needsOn(least, tasks))
}

// mostIdleNodes widens a job with a range of nodes to as many as have its slots free, since Slurm gives all that cause no delay.
func (p *planner) mostIdleNodes(fewest perNode, most, tasks int, device spec.DeviceKind) perNode {
	for nodes := min(most, len(p.nodes)); nodes > fewest.nodes && !p.Has("use-min-nodes"); nodes-- {
		needs := p.needsOn(nodes, tasks)
		idle := filter(p.holding(needs, device), func(node spec.Node) bool {
			return node.Connected && node.State == spec.NodeReady && node.Free >= min(needs.slots(), node.Slots)
		})
		if len(idle) >= nodes && p.GPUs%nodes == 0 {
			return needs
		}
	}
	return fewest
}

func (p *planner) needsOn(nodes, tasks int) perNode {
	n := perNode{nodes: nodes, tasks: cmp.Or(divideUp(tasks, nodes), p.TasksPerNode, 1)}
	n.gpus = cmp.Or(p.GPUsPerNode, max(divideUp(p.GPUs, nodes), n.tasks*p.GPUsPerTask))
	if p.TaskPerGPU {
		n.gpus = max(n.gpus, n.tasks)
		n.tasks = n.gpus
	}
	n.cpus = max(n.tasks*p.CPUsPerTask, n.gpus*p.CPUsPerGPU, p.CPUsPerNode)
	units := map[sbatch.Unit]int{sbatch.PerNode: 1, sbatch.PerCPU: max(n.cpus, n.tasks), sbatch.PerGPU: n.gpus}[p.MemoryPer]
	n.memory = spec.Memory(min(float64(p.Memory)*float64(units), float64(spec.MaxMemory)))
	return n
}

// checkGPUs reports whether the options about GPUs agree.
func (p *planner) checkGPUs(needs perNode) bool {
	switch {
	case needs.tasks*p.GPUsPerTask > needs.gpus:
		p.failf("gpus-per-task", "comes to %d GPUs on a node, but the job asks for %d on each", needs.tasks*p.GPUsPerTask, needs.gpus)
	case needs.gpus == 0 && p.CPUsPerGPU > 0:
		p.failf("cpus-per-gpu", "needs GPUs, and the job asks for none; add --gpus-per-node")
	case needs.gpus == 0 && p.MemoryPer == sbatch.PerGPU:
		p.failf("mem-per-gpu", "needs GPUs, and the job asks for none; add --gpus-per-node")
	case p.GPUs > 0 && needs.nodes*needs.gpus != p.GPUs:
		p.notef("gpus", "%d becomes %d, since each of the job's %d nodes gives the same number", p.GPUs, needs.nodes*needs.gpus, needs.nodes)
	}
	return len(p.faults) == 0
}

// holding lists the nodes that are large enough for a job's needs.
func (p *planner) holding(needs perNode, device spec.DeviceKind) []spec.Node {
	keys := needs.asSpec()
	return filter(p.nodes, func(node spec.Node) bool {
		empty := placement.Node{Device: node.Device, Slots: node.Slots, Offered: node.Offered}
		return empty.CouldHold(keys, device)
	})
}

// takeWholeNodes asks for every slot of the smallest nodes of which there are enough, with their cores.
func (p *planner) takeWholeNodes(needs perNode, holding []spec.Node, device spec.DeviceKind) *spec.Spec {
	bySlots := map[int][]spec.Node{}
	slots := 0
	for _, node := range holding {
		bySlots[node.Slots] = append(bySlots[node.Slots], node)
		if len(bySlots[node.Slots]) >= needs.nodes && (slots == 0 || node.Slots < slots) {
			slots = node.Slots
		}
	}
	if slots == 0 {
		p.notef("exclusive", "changes nothing here, since the cluster has too few nodes of one size that hold the job")
		return needs.asSpec()
	}
	p.keep(func(node spec.Node) bool { return node.Slots <= slots })
	if !p.wantsGPUs() && device != spec.DeviceCPU {
		p.notef("exclusive", "takes all %d GPUs of each node, as in Slurm", slots)
	}
	smallest := slices.MinFunc(bySlots[slots], func(a, b spec.Node) int { return a.Offered.CPUs - b.Offered.CPUs })
	whole := perNode{gpus: slots, cpus: smallest.Offered.CPUs, memory: needs.memory}
	return whole.asSpec()
}
