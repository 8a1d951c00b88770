package spec

import "fmt"

const tensorParallelField = "train.tensor_parallel"

// TensorRanks is how many ranks hold one copy of the model.
func (t *Train) TensorRanks() int { return max(t.TensorParallel, 1) }

// TensorParallel reports whether the run trains with more than one rank to a copy of the model.
func (s *Spec) TensorParallel() bool { return s.Train != nil && s.Train.TensorRanks() > 1 }

func (t *Train) validateTensorParallel(p *problems, s *Spec) {
	size := t.TensorRanks()
	if size == 1 {
		return
	}
	if s.Ranks()%size != 0 {
		p.add(tensorParallelField, "%d does not divide %s; use %s, or change nodes or ranks_per_node", size, Count(s.Ranks(), "rank"), divisors(s.Ranks()))
	}
	if t.Zero > 1 {
		p.add(tensorParallelField, "%d works with zero 0 or 1, and train.zero is %d; lower that, or remove this", size, t.Zero)
	}
	if s.Comm.Hierarchical && s.Comm.GroupSize%size != 0 {
		p.add(tensorParallelField, "%d does not divide comm.group_size %d (it defaults to ranks_per_node); make that a multiple of %d", size, s.Comm.GroupSize, size)
	}
	if t.Config != nil && t.Config.File == "" {
		if fault := t.SplitFault(t.Config.Keys); fault != "" {
			p.add(tensorParallelField, "%s", fault)
		}
	}
}

// SplitFault says why tensor_parallel cannot split a model of these sizes, in words that follow the key. It is empty if it can.
func (t *Train) SplitFault(c ModelConfig) string {
	size := t.TensorRanks()
	switch {
	case !t.ReadsText():
		return ""
	case c.Heads%size != 0:
		return fmt.Sprintf("%d does not divide the config's num_attention_heads, %d; use %s", size, c.Heads, divisors(c.Heads))
	case c.IntermediateSize < size:
		return fmt.Sprintf("%d is above the config's intermediate_size, %d, which leaves a rank none of it; use at most that", size, c.IntermediateSize)
	}
	return ""
}
