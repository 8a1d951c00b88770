package loader

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"ringside/rank/train/data"
	"ringside/rank/train/model"
	"ringside/spec"
)

func TestRanksTakeEachRowOnceAndBalanceTheirTokens(t *testing.T) {
	const length = 40
	doc, err := spec.Parse([]byte("{kind: train, train: {model: bert}}"))
	if err != nil {
		t.Fatal(err)
	}
	config := doc.Spec.Train.Config.Keys
	columns := data.Resolve(model.Columns(spec.ModelBERT, config), map[int]int{data.OpenTokens: length, data.OpenMasked: 7})
	m, err := model.New(model.Options{Name: spec.ModelBERT, Config: config, Columns: columns})
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		small := rapid.IntRange(1, 6)
		partition := Partition{Ranks: small.Draw(t, "ranks"), Passes: small.Draw(t, "passes"), Rows: small.Draw(t, "rows"), Balance: true}
		global := partition.Ranks * partition.Passes * partition.Rows
		order := data.Order{Rows: 2*global + rapid.IntRange(0, global-1).Draw(t, "spare"), GlobalBatch: global, Shuffle: rapid.Bool().Draw(t, "shuffle"), Seed: 5}
		set := data.Generate(columns, 0, order.Rows, 1, model.Sampler(spec.ModelBERT, config, columns))
		row, epoch := data.NewRow(columns), map[int]bool{}
		for step := 3; step <= 4; step++ {
			tokens := make([]int, partition.Ranks)
			masked := 0
			told := 0
			for partition.Rank = range partition.Ranks {
				d := newDealer(set, m.Measure(true), partition)
				if err := d.deal(order, step); err != nil {
					t.Fatal(err)
				}
				if len(d.own) != partition.Passes*partition.Rows {
					t.Fatalf("rank %d got %d rows, want %d", partition.Rank, len(d.own), partition.Passes*partition.Rows)
				}
				for _, index := range d.own {
					if err := set.Read(row, index); err != nil || epoch[index] || index >= order.Rows {
						t.Fatalf("row %d is taken twice, or does not exist: %v", index, err)
					}
					rowTokens, rowMasked := m.Measure(true).Count(row)
					epoch[index] = true
					tokens[partition.Rank] += rowTokens
					masked += rowMasked
				}
				told = d.counts.Masked
			}
			// However many rows there are, ranks differ by no more than two rows can.
			if told != masked || slices.Max(tokens)-slices.Min(tokens) > length/2 {
				t.Fatalf("ranks got %v tokens, and were told of %d masked of %d", tokens, told, masked)
			}
		}
	})
}
