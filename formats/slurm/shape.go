package slurm

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"ringside/wire"
)

// Shape works out what the step needs of a job with so many nodes. placeOf finds a node by its name, and gives -1 for one that is not the job's.
// It also completes the step's Variables. The warning is for srun to print.
func (s *Srun) Shape(jobNodes int, placeOf func(string) int) (shape wire.StepShape, warning string, err error) {
	shape = wire.StepShape{CPUsPerTask: cmp.Or(s.given.cpusPerTask, s.inherited.cpusPerTask, 1), Overlap: s.overlap, Overcommit: s.overcommit, Cyclic: s.cyclic}
	shape.Include, err = places(s.nodelist, placeOf, true)
	if err != nil {
		return shape, "", err
	}
	shape.Exclude, _ = places(s.exclude, placeOf, false)
	for place := range min(s.relative, jobNodes) {
		if !slices.Contains(shape.Exclude, place) {
			shape.Exclude = append(shape.Exclude, place)
		}
	}
	usable := max(jobNodes-len(shape.Exclude), 1)
	askedNodes := max(s.given.nodes, min(s.mostNodes, usable))
	impliedNodes := max(len(shape.Include), min(s.inherited.nodes, usable))
	shape.Nodes = cmp.Or(askedNodes, impliedNodes, usable)
	shape.Tasks = cmp.Or(s.given.tasks, shape.Nodes*s.given.tasksPerNode, s.inherited.tasks, shape.Nodes*cmp.Or(s.inherited.tasksPerNode, 1))
	if s.given.tasks+s.given.tasksPerNode == 0 && shape.Nodes < jobNodes { // All the job's tasks go to fewer nodes, as they can under --exclusive.
		shape.Overcommit = true
	}
	if perNode := s.given.tasksPerNode; perNode > 0 && s.given.nodes == 0 {
		shape.Nodes = min(shape.Nodes, max(ceil(shape.Tasks, perNode), len(shape.Include)))
	}
	if shape.Tasks < shape.Nodes {
		warning = fmt.Sprintf("can't run %d processes on %d nodes, setting nnodes to %[1]d", shape.Tasks, shape.Nodes)
		shape.Nodes = shape.Tasks
	}
	s.shapeGPUs(&shape)
	for name, count := range map[string]int{"SLURM_NTASKS_PER_NODE": s.given.tasksPerNode, "SLURM_CPUS_PER_TASK": s.given.cpusPerTask} {
		if count > 0 {
			s.Variables[name] = strconv.Itoa(count)
		}
	}
	if s.Label {
		s.Variables["SLURM_LABELIO"] = "1"
	}
	return shape, warning, nil
}

func (s *Srun) shapeGPUs(shape *wire.StepShape) {
	switch {
	case s.given.gpusPerTask > 0:
		shape.GPUsPerTask = s.given.gpusPerTask
	case s.gpusPerNode != nil:
		shape.GPUsPerNode = s.gpusPerNode
	case s.gpus != nil:
		shape.GPUsPerNode = new(ceil(*s.gpus, shape.Nodes))
	default:
		shape.GPUsPerTask = s.inherited.gpusPerTask
	}
	if s.unbound && shape.GPUsPerTask > 0 {
		shape.GPUsPerNode = new(shape.GPUsPerTask * ceil(shape.Tasks, shape.Nodes))
		shape.GPUsPerTask = 0
	}
}

func ceil(total, parts int) int { return (total + parts - 1) / parts }

// places finds each named node once. With required, a name that is not the job's is an error.
func places(names []string, placeOf func(string) int, required bool) ([]int, error) {
	var found []int
	for _, name := range names {
		place := placeOf(name)
		if place < 0 && required {
			return nil, fmt.Errorf("Requested node configuration is not available: %.100s is not one of the job's nodes", name) //nolint:staticcheck // Slurm's words
		}
		if place >= 0 && !slices.Contains(found, place) {
			found = append(found, place)
		}
	}
	return found, nil
}
