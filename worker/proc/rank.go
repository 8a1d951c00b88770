package proc

import "strconv"

// LaunchedRank reads the world rank, below worldSize, that a launcher gave a process. Under launch: per_node, RANK is
// the node's until a launcher sets it, and that launcher also sets LOCAL_RANK and a variable of its own.
func (id ID) LaunchedRank(worldSize int) *int {
	for _, launcher := range []struct{ mark, rank string }{
		{"TORCHELASTIC_RUN_ID", "RANK"},
		{"CROSS_RANK", "RANK"}, // DeepSpeed
		{"OMPI_COMM_WORLD_NODE_RANK", "OMPI_COMM_WORLD_RANK"},
		{"PMI_RANK", "PMI_RANK"},
		{"RINGSIDE_TASK_RANK", "RINGSIDE_TASK_RANK"}, // srun
	} {
		if id.Variable(launcher.mark) == "" {
			continue
		}
		if rank, err := strconv.Atoi(id.Variable(launcher.rank)); err == nil && rank >= 0 && rank < worldSize {
			return &rank
		}
	}
	return nil
}
