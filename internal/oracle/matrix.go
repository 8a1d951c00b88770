package oracle

import (
	"fmt"
	"slices"

	"ringside/internal/testenv"
)

// Names lists the oracles.
func Names() []string { return []string{MLP, Classifier, BERT, ResNet} }

// layouts lists ways to deal out the oracle's global batch for which its answers
// hold, as settings. The first is its own. They need two nodes of two slots.
func (o *Oracle) layouts() [][]string {
	layouts := [][]string{nil}
	if o.name == ResNet { // batch norm sees each rank's batch, so only the reduction's route may change
		return append(layouts, []string{"comm.hierarchical=true", "comm.group_size=2"})
	}
	accumulate := func(ranks, passes int) []string {
		return []string{fmt.Sprint("train.grad_accumulation=", passes), fmt.Sprint("train.batch_size=", o.globalBatch/ranks/passes)}
	}
	layouts = append(layouts, o.Split(1, 1), o.Split(2, 2), accumulate(2, 2),
		append(o.Split(2, 2), "comm.hierarchical=true", "comm.count=2"))
	if o.name == MLP {
		return layouts
	}
	const exchange = "train.exchange_padding=true"
	return append(layouts, append(o.Split(2, 2), exchange), append(accumulate(2, 2), exchange))
}

// matrix is every layout at every stage of ZeRO, with and without activation
// checkpointing. Buckets are small, so that even these models have several.
func (o *Oracle) matrix() (matrix [][]string) {
	for _, layout := range o.layouts() {
		for zero := range 4 {
			for _, recompute := range []bool{false, true} {
				matrix = append(matrix, slices.Concat(layout, []string{
					fmt.Sprint("train.zero=", zero), fmt.Sprint("train.activation_checkpointing=", recompute),
					"train.bucket_size=" + o.bucket(recompute),
				}))
			}
		}
	}
	return matrix
}

// TensorParallel lists settings that split a BERT oracle's layers: alone, and then beside
// data parallelism at both stages of ZeRO. They need two nodes of two slots. The other oracles have none.
func (o *Oracle) TensorParallel() [][]string {
	if o.name != Classifier && o.name != BERT {
		return nil
	}
	shape := func(nodes, ranksPerNode, size, passes int, more ...string) []string {
		return append(more, fmt.Sprint("nodes=", nodes), fmt.Sprint("ranks_per_node=", ranksPerNode), fmt.Sprint("train.tensor_parallel=", size),
			fmt.Sprint("train.grad_accumulation=", passes), fmt.Sprint("train.batch_size=", o.globalBatch*size/(nodes*ranksPerNode*passes)))
	}
	cases := [][]string{
		shape(1, 2, 2, 1),
		shape(2, 2, 2, 1, "train.zero=1", "train.bucket_size="+o.bucket(true)),
		shape(2, 2, 2, 2, "train.activation_checkpointing=true", "train.exchange_padding=true", "comm.hierarchical=true", "comm.count=2"),
	}
	if o.name == Classifier { // it has four heads
		cases = append(cases, shape(2, 2, 4, 1, "train.zero=1"))
	}
	return cases
}

// bucket returns a bucket size: one layer for each bucket if single is set, and otherwise a few.
func (o *Oracle) bucket(single bool) string {
	switch {
	case single:
		return "1"
	case o.name == MLP:
		return "200"
	}
	return "40K"
}

// Sample returns part of the matrix, with each layout once and each stage at least once. In a full test run it returns all of it.
func (o *Oracle) Sample() (sample [][]string) {
	matrix := o.matrix()
	if testenv.Full() {
		return matrix
	}
	const stages = 4
	layouts := len(o.layouts())
	for i := range max(layouts, stages) {
		// The stage counts down from 3, and only the higher two have activation checkpointing.
		layout := i % layouts
		zero := stages - 1 - i%stages
		recompute := zero / 2
		sample = append(sample, matrix[(layout*stages+zero)*2+recompute])
	}
	return sample
}
