package model

import (
	"slices"

	"ringside/rank/device"
	"ringside/rank/train/data"
	"ringside/spec"
)

// The columns of the BERTs. The classifier has the first four.
const (
	columnIDs = iota
	columnMask
	columnSegments
	columnRowLabels
	columnMaskedPositions
	columnMaskedIDs
)

func textColumns(name string, c spec.ModelConfig) []data.Column {
	tokens, masked := []int{data.OpenTokens}, []int{data.OpenMasked}
	columns := []data.Column{
		columnIDs:             {Name: "input_ids", Shape: tokens, Limit: c.VocabSize, LimitName: "vocabulary"},
		columnMask:            {Name: "input_mask", Shape: tokens, Limit: 2, NotAllZero: true},
		columnSegments:        {Name: "segment_ids", Shape: tokens, Limit: c.TypeVocabSize, LimitName: "type_vocab_size"},
		columnRowLabels:       {Name: "next_sentence_labels", Limit: 2},
		columnMaskedPositions: {Name: "masked_lm_positions", Shape: masked, Limit: data.OpenTokens, LimitName: "length of a row"},
		columnMaskedIDs:       {Name: "masked_lm_ids", Shape: masked, Limit: c.VocabSize, LimitName: "vocabulary"},
	}
	if name == spec.ModelClassifier {
		columns[columnRowLabels] = data.Column{Name: "labels", Limit: c.NumLabels, LimitName: "num_labels"}
		return columns[:columnMaskedPositions]
	}
	return columns
}

// Measure says which counts of a row are needed, so that only those columns are read.
type Measure struct{ tokens, masked bool }

// Measure says what to count in each row of a global batch: its masked tokens if
// the loss needs them, and its length if asked to.
func (m *Model) Measure(lengths bool) Measure {
	return Measure{tokens: lengths, masked: m.options.Name == spec.ModelBERT}
}

// Needed reports whether there is anything to count.
func (m Measure) Needed() bool { return m.tokens || m.masked }

// Reads reports whether Count looks at a column.
func (m Measure) Reads(column int) bool {
	return m.tokens && column == columnMask || m.masked && column == columnMaskedPositions
}

// Count gives a row's true length and its masked tokens, each if it is wanted.
func (m Measure) Count(row data.Row) (tokens, masked int) {
	if m.tokens {
		tokens = countNonzero(row.Ints(columnMask))
	}
	if m.masked {
		masked = countNonzero(row.Ints(columnMaskedPositions))
	}
	return tokens, masked
}

func countNonzero(values []int32) (count int) {
	for _, v := range values {
		if v != 0 {
			count++
		}
	}
	return count
}

// textTask packs text without its padding: the model's matrices have a row for
// each token that is attended to or asked about, and for no other.
type textTask struct {
	heads       int // that this rank computes
	pad         int
	pretraining bool
	// The most that a batch can hold.
	tokens, length, masked int

	words, positions, segments lookup // for each token
	firsts, asked              lookup // the tokens that the heads read: each row's first, and the masked
	starts, keys               field  // as in [device.Sequences]
	rowLabels, maskedLabels    field
}

// roundLength pads attention's matrices, since tensor cores want multiples of 8.
func roundLength(tokens int) int { return (tokens + 7) / 8 * 8 }

func (m *Model) textTask() *textTask {
	o := m.options
	length := o.Columns[columnIDs].Width()
	t := &textTask{heads: o.Config.Heads / max(o.Parts, 1), pad: o.Config.PadTokenID, pretraining: o.Name == spec.ModelBERT, tokens: o.Rows * length, length: roundLength(length)}
	if t.pretraining {
		t.masked = o.Rows * o.Columns[columnMaskedPositions].Width()
	}
	t.words = m.lookup(t.tokens)
	t.positions = m.lookup(t.tokens)
	t.segments = m.lookup(t.tokens)
	t.firsts = m.lookup(o.Rows)
	t.asked = m.lookup(t.masked)
	t.starts = m.field(o.Rows + 1)
	t.keys = m.field(o.Rows)
	t.rowLabels = m.field(o.Rows)
	t.maskedLabels = m.field(t.masked)
	m.task = t
	return t
}

func (t *textTask) pack(b *Batch, rows []data.Row) {
	b.tokens = 0
	b.length = 0
	masked := 0
	for r, row := range rows {
		start := b.tokens
		for position, attended := range row.Ints(columnMask) {
			if attended != 0 {
				t.add(b, row, position)
			}
		}
		t.starts.ints(b)[r] = int32(start)
		t.keys.ints(b)[r] = int32(b.tokens - start)
		t.firsts.index.ints(b)[r] = t.find(b, row, start, 0)
		t.rowLabels.ints(b)[r] = row.Ints(columnRowLabels)[0]
		if t.pretraining {
			for i, position := range row.Ints(columnMaskedPositions) {
				if position != 0 {
					t.asked.index.ints(b)[masked] = t.find(b, row, start, position)
					t.maskedLabels.ints(b)[masked] = row.Ints(columnMaskedIDs)[i]
					masked++
				}
			}
		}
		b.length = max(b.length, roundLength(b.tokens-start))
	}
	t.starts.ints(b)[len(rows)] = int32(b.tokens)
	const nothing = -1
	b.lookups = t.words.sort(b, b.tokens, t.pad)
	t.positions.sort(b, b.tokens, nothing)
	t.segments.sort(b, b.tokens, nothing)
	t.firsts.sort(b, len(rows), nothing)
	if t.pretraining {
		b.Predictions = t.asked.sort(b, masked, nothing)
	}
}

func (t *textTask) add(b *Batch, row data.Row, position int) {
	t.words.index.ints(b)[b.tokens] = row.Ints(columnIDs)[position]
	t.positions.index.ints(b)[b.tokens] = int32(position)
	t.segments.index.ints(b)[b.tokens] = row.Ints(columnSegments)[position]
	b.tokens++
}

// find is the token at a position of the row that is being packed from start on.
// One that the mask left out is added: it attends, and is not attended to.
func (t *textTask) find(b *Batch, row data.Row, start int, position int32) int32 {
	packed := t.positions.index.ints(b)[start:b.tokens]
	if int(position) < len(packed) && packed[position] == position {
		return int32(start) + position
	}
	i := slices.Index(packed, position)
	if i < 0 {
		i = len(packed)
		t.add(b, row, int(position))
	}
	return int32(start + i)
}

func (t *textTask) sequences(p *Pass) device.Sequences {
	rows := p.Batch.Rows
	return device.Sequences{Count: rows, Heads: t.heads, Length: p.Batch.length, Starts: t.starts.on(p, rows+1), Keys: t.keys.on(p, rows)}
}
