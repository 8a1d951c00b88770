package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"ringside/spec"
	"ringside/wire"
)

// maxTasksPerNode is the limit of ranks_per_node.
const maxTasksPerNode = 1024

// ErrBusy says that a step fits its job, but not beside the steps that are running.
var ErrBusy = errors.New("running steps hold what it needs")

// Node is what a job has on one node, and what running steps hold of that.
type Node struct {
	CPUs, HeldCPUs int
	// GPUs and HeldGPUs are slots.
	GPUs, HeldGPUs []int
}

// Placed is one task of a step.
type Placed struct {
	wire.Task
	Place, LocalID int
	// GPUs are the slots that it sees.
	GPUs []int
}

// CPUsOn is the number of cores that a job's variables state for the node in a place.
func CPUsOn(s *spec.Spec, place int) int {
	if s.CPUs > 0 && s.Slurm.CPUsPerTask == 0 {
		return s.Stated(s.RanksOn(place)).CPUs
	}
	return s.Slurm.TasksOn(place, s.Nodes) * cmp.Or(s.Slurm.CPUsPerTask, 1)
}

// NodeOf is a job's node with no step on it. It has at least a core for each of its slots.
func NodeOf(s *spec.Spec, place int, gpus []int) Node {
	return Node{CPUs: max(CPUsOn(s, place), s.Stated(s.RanksOn(place)).CPUs, s.RanksOn(place)), GPUs: gpus}
}

// Place spreads a step's tasks evenly over the first nodes that have room. The step's number is left for the caller.
// An error other than [ErrBusy] says why the step can never start.
func Place(s *spec.Spec, nodes []Node, shape wire.StepShape) (wire.Step, []Placed, error) {
	if err := checkShape(shape, len(nodes)); err != nil {
		return wire.Step{}, nil, err
	}
	idle := make([]Node, len(nodes))
	for place, node := range nodes {
		idle[place] = Node{CPUs: node.CPUs, GPUs: node.GPUs}
	}
	shape, err := fitCPUs(s, idle, shape)
	if err != nil {
		return wire.Step{}, nil, err
	}
	if shape.Overlap {
		nodes = idle
	}
	step, fits := spread(nodes, shape)
	if !fits {
		return wire.Step{}, nil, ErrBusy
	}
	var tasks []Placed
	for i, ids := range step.TaskIDs() {
		place := step.Places[i]
		free := nodes[place].freeGPUs()
		for localID, id := range ids {
			task := wire.Task{ID: id, CPUs: shape.CPUsPerTask, Overlap: shape.Overlap}
			tasks = append(tasks, Placed{Task: task, Place: place, LocalID: localID, GPUs: gpusOf(shape, free, localID)})
		}
	}
	slices.SortFunc(tasks, func(a, b Placed) int { return a.ID - b.ID })
	return step, tasks, nil
}

func checkShape(shape wire.StepShape, nodes int) error {
	outside := func(place int) bool { return place < 0 || place >= nodes }
	switch {
	case shape.Nodes < 1 || shape.Tasks < shape.Nodes || shape.CPUsPerTask < 1 || shape.GPUsPerTask < 0, shape.GPUsPerNode != nil && *shape.GPUsPerNode < 0:
		return errors.New("a step needs a node, a task on each node, and a core for each task")
	case slices.ContainsFunc(slices.Concat(shape.Include, shape.Exclude), outside):
		return errors.New("it names a node that is not the job's")
	case slices.ContainsFunc(shape.Include, func(place int) bool { return slices.Contains(shape.Exclude, place) }):
		return errors.New("--nodelist and --exclude name the same node")
	case shape.Nodes > nodes-len(shape.Exclude):
		return fmt.Errorf("it asks for %s, and may use %d of the job's", spec.Count(shape.Nodes, "node"), nodes-len(shape.Exclude))
	case shape.Tasks > min(shape.Nodes*maxTasksPerNode, spec.MaxRanks):
		return fmt.Errorf("it asks for %d tasks, over the limit of %d on a node and %d in all", shape.Tasks, maxTasksPerNode, spec.MaxRanks)
	}
	return nil
}

// fitCPUs checks a step against its idle job. Where the job did not say how many cores or tasks it has, as
// with --exclusive, a step that wants more is let through with fewer cores, or none, counted for each task.
func fitCPUs(s *spec.Spec, idle []Node, shape wire.StepShape) (wire.StepShape, error) {
	asked := shape.CPUsPerTask
	least := asked
	switch statesTasks := s.Slurm.Tasks+s.Slurm.TasksPerNode > 0; {
	case shape.Overcommit, s.CPUs == 0 && !statesTasks:
		least = 0
	case s.CPUs == 0:
		least = 1
	}
	for _, cpus := range []int{asked, max(least, 1), least} {
		shape.CPUsPerTask = cpus
		if _, fits := spread(idle, shape); fits {
			return shape, nil
		}
	}
	shape.CPUsPerTask = 0
	if _, fits := spread(idle, shape); !fits {
		return shape, fmt.Errorf("Invalid generic resource (gres) specification: it asks for more GPUs than the job's %d on a node", len(idle[0].GPUs)) //nolint:staticcheck // Slurm's words
	}
	return shape, fmt.Errorf("More processors requested than permitted: %s of %s each on %s, where the job has %d on a node", //nolint:staticcheck // Slurm's words
		spec.Count(shape.Tasks, "task"), spec.Count(asked, "core"), spec.Count(shape.Nodes, "node"), idle[0].CPUs)
}

func (n Node) freeGPUs() []int {
	return slices.DeleteFunc(slices.Clone(n.GPUs), func(slot int) bool { return slices.Contains(n.HeldGPUs, slot) })
}

// room is how many of a step's tasks the node can take now.
func (n Node) room(shape wire.StepShape) int {
	room := maxTasksPerNode
	if shape.CPUsPerTask > 0 {
		room = min(room, max(n.CPUs-n.HeldCPUs, 0)/shape.CPUsPerTask)
	}
	free := len(n.freeGPUs())
	switch {
	case shape.GPUsPerTask > 0:
		return min(room, free/shape.GPUsPerTask)
	case shape.GPUsPerNode == nil && free < len(n.GPUs), shape.GPUsPerNode != nil && free < *shape.GPUsPerNode:
		return 0
	}
	return room
}

func gpusOf(shape wire.StepShape, free []int, localID int) []int {
	switch {
	case shape.GPUsPerTask > 0:
		return free[localID*shape.GPUsPerTask:][:shape.GPUsPerTask]
	case shape.GPUsPerNode != nil:
		return free[:*shape.GPUsPerNode]
	}
	return free
}

// spread chooses the nodes, and counts the tasks on each.
func spread(nodes []Node, shape wire.StepShape) (step wire.Step, fits bool) {
	rooms := make([]int, len(nodes))
	for place, node := range nodes {
		rooms[place] = node.room(shape)
	}
	places := chooseNodes(rooms, shape)
	if places == nil {
		return step, false
	}
	step = wire.Step{Places: places, Counts: make([]int, len(places)), Cyclic: shape.Cyclic}
	for left := shape.Tasks; left > 0; {
		for i, place := range places {
			if left > 0 && step.Counts[i] < rooms[place] {
				step.Counts[i]++
				left--
			}
		}
	}
	return step, true
}

// chooseNodes takes the first nodes if they have room for all the tasks, and otherwise those with most room. It returns nil if none do.
// A step that names as many nodes as it needs, or more, uses only those.
func chooseNodes(rooms []int, shape wire.StepShape) []int {
	var required, optional []int
	for place, room := range rooms {
		named := slices.Contains(shape.Include, place)
		switch {
		case named && len(shape.Include) <= shape.Nodes:
			if room == 0 {
				return nil
			}
			required = append(required, place)
		case room == 0, slices.Contains(shape.Exclude, place):
		case named || len(shape.Include) < shape.Nodes:
			optional = append(optional, place)
		}
	}
	missing := shape.Nodes - len(required)
	if len(optional) < missing {
		return nil
	}
	roomiest := slices.Clone(optional)
	slices.SortStableFunc(roomiest, func(a, b int) int { return rooms[b] - rooms[a] })
	for _, candidates := range [][]int{optional, roomiest} {
		places := slices.Concat(required, candidates[:missing])
		room := 0
		for _, place := range places {
			room += rooms[place]
		}
		if room >= shape.Tasks {
			slices.Sort(places)
			return places
		}
	}
	return nil
}
