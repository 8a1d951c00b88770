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
	matrix, layouts := o.matrix(), len(o.layouts())
	if testenv.Full() {
		return matrix
	}
	const each = 8 // cases for a layout
	for i := range max(layouts, 4) {
		sample = append(sample, matrix[i%layouts*each+(each-1-i%4*2-i/2%2)])
	}
	return sample
}
