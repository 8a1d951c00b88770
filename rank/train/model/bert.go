package model

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"ringside/rank/device"
	"ringside/rank/train/arena"
	"ringside/spec"
)

var activations = map[string]device.Activation{
	"gelu": device.GELU, "gelu_new": device.GELUTanh, "gelu_pytorch_tanh": device.GELUTanh, "relu": device.ReLU, "tanh": device.Tanh,
}

// bert is what a BERT's stages share.
type bert struct {
	*textTask
	kind   device.DType
	hidden int
}

// states takes room for a hidden state of each token.
func (b bert) states(a *arena.Arena) device.Tensor { return a.Take(b.kind, b.tokens, b.hidden) }

// matrix reads t as the batch's hidden states.
func (b bert) matrix(p *Pass, t device.Tensor) device.Matrix {
	return t.Matrix(p.Batch.tokens, b.hidden)
}

func (m *Model) bertLinear(name string, in, out int) linear {
	return m.linear(name, in, out, normal(*m.options.Config.InitializerRange), constant(0))
}

// buildBERT makes Hugging Face's BertForPreTraining or BertForSequenceClassification.
// Each half of an encoder layer is a stage, which halves what ZeRO-3 holds at once.
func buildBERT(m *Model) {
	c := m.options.Config
	b := bert{textTask: m.textTask(), kind: m.options.Type, hidden: c.HiddenSize}
	first, wordsLayer := m.embeddings(b)
	for i := range c.Layers {
		name := fmt.Sprintf("bert.encoder.layer.%d.", i)
		a := &attention{bert: b, headSize: b.hidden / c.Heads, drop: m.ownDropout(*c.AttentionDropout)}
		m.addStage(a, m.layer())
		for j, part := range []string{"query", "key", "value"} {
			a.projections[j] = m.split(m.bertLinear(name+"attention.self."+part, b.hidden, b.hidden), byOutput)
		}
		a.join = m.join(b, name+"attention.output", b.hidden)

		f := &feedForward{bert: b}
		m.addStage(f, m.layer())
		expand := m.bertLinear(name+"intermediate.dense", b.hidden, c.IntermediateSize)
		f.expand = activated{linear: m.split(expand, byOutput), f: activations[c.HiddenAct]}
		f.join = m.join(b, name+"output", c.IntermediateSize)
	}

	h := &heads{bert: b, rows: m.options.Rows}
	last := m.layer()
	h.pooler = activated{linear: m.bertLinear("bert.pooler.dense", b.hidden, b.hidden), f: device.Tanh}
	if m.options.Name == spec.ModelClassifier {
		h.drop = m.dropout(*cmp.Or(c.ClassifierDropout, c.HiddenDropout))
		h.rowScorer = scorer{linear: m.bertLinear("classifier", b.hidden, c.NumLabels), labels: b.rowLabels, judged: true}
		m.addStage(h, last)
		return
	}
	h.rowScorer = scorer{linear: m.bertLinear("cls.seq_relationship", b.hidden, 2), labels: b.rowLabels}
	h.transform = activated{linear: m.bertLinear("cls.predictions.transform.dense", b.hidden, b.hidden), f: activations[c.HiddenAct]}
	h.norm = m.layerNorm("cls.predictions.transform.LayerNorm")
	decoder := linear{in: b.hidden, out: c.VocabSize, weight: first.tables[0], bias: m.param("cls.predictions.bias", constant(0), c.VocabSize)}
	h.tokenScorer = scorer{linear: decoder, labels: b.maskedLabels, sum: SumTokenLoss, judged: true}
	m.addStage(h, wordsLayer, last)
}

// embeddings is drop(norm(word + position + segment)).
type embeddings struct {
	bert
	tables [3]int
	norm   layerNorm
	drop   dropout
	sum    device.Tensor
}

// embeddings gives the words a layer of their own, since the decoder is tied to them.
func (m *Model) embeddings(b bert) (e *embeddings, wordsLayer int) {
	const name = "bert.embeddings."
	c := m.options.Config
	draw := normal(*c.InitializerRange)
	drawWord := func(random *rand.Rand, i int) float32 {
		if i/b.hidden == c.PadTokenID {
			return 0
		}
		return draw(random, i)
	}
	e = &embeddings{bert: b, drop: m.dropout(*c.HiddenDropout)}
	wordsLayer = m.layer()
	e.tables[0] = m.param(name+"word_embeddings.weight", drawWord, c.VocabSize, b.hidden)
	m.addStage(e, wordsLayer, m.layer())
	e.tables[1] = m.param(name+"position_embeddings.weight", draw, c.Positions, b.hidden)
	e.tables[2] = m.param(name+"token_type_embeddings.weight", draw, c.TypeVocabSize, b.hidden)
	e.norm = m.layerNorm(name + "LayerNorm")
	return e, wordsLayer
}

func (e *embeddings) reserve(outputs, kept, _ *arena.Arena) device.Tensor {
	e.sum = e.states(kept)
	e.norm.reserve(kept, e.tokens)
	return e.states(outputs)
}

func (e *embeddings) table(t device.Tensor) device.Matrix {
	return t.Matrix(t.Count()/e.hidden, e.hidden)
}

func (e *embeddings) forward(p *Pass, y, _ device.Tensor) {
	sum := e.matrix(p, e.sum)
	for i, l := range [...]lookup{e.words, e.positions, e.segments} {
		l.gather(p, sum, e.table(p.Weights.Value(e.tables[i])), i > 0)
	}
	e.drop.apply(p, y, e.norm.forward(p, y, sum))
}

func (e *embeddings) backward(p *Pass, dx, dy, _, _ device.Tensor) {
	e.drop.apply(p, dy, e.matrix(p, dy))
	dSum := e.norm.backward(p, dx, dy, e.matrix(p, e.sum))
	e.words.scatter(p, e.table(p.Weights.Grad(e.tables[0])), dSum, p.Batch.lookups)
	e.positions.scatter(p, e.table(p.Weights.Grad(e.tables[1])), dSum, dSum.Rows)
	e.segments.scatter(p, e.table(p.Weights.Grad(e.tables[2])), dSum, dSum.Rows)
}

// heads scores each row by its first token and, in pretraining, predicts the masked tokens.
type heads struct {
	bert
	rows int

	pooler               activated
	drop                 dropout
	rowScorer            scorer
	firstStates, dropped device.Tensor

	transform      activated
	norm           layerNorm
	tokenScorer    scorer
	picked, normed device.Tensor

	spare [2]device.Tensor
}

func (h *heads) reserve(_, kept, scratch *arena.Arena) device.Tensor {
	h.pooler.reserve(kept, h.kind, h.rows)
	h.rowScorer.reserve(kept, h.kind, h.rows)
	h.firstStates = kept.Take(h.kind, h.rows, h.hidden)
	h.dropped = kept.Take(h.kind, h.rows, h.hidden)
	h.transform.reserve(kept, h.kind, h.masked)
	h.norm.reserve(kept, h.masked)
	h.tokenScorer.reserve(kept, h.kind, h.masked)
	h.picked = kept.Take(h.kind, h.masked, h.hidden)
	h.normed = kept.Take(h.kind, h.masked, h.hidden)
	for i := range h.spare {
		h.spare[i] = scratch.Take(h.kind, max(h.rows, h.masked), h.hidden)
	}
	return none
}

// predictions is the number of masked tokens in the batch.
func (h *heads) predictions(p *Pass) int {
	if !h.pretraining {
		return 0
	}
	return p.Batch.Predictions
}

func (h *heads) forward(p *Pass, _, x device.Tensor) {
	firsts := h.firstStates.Matrix(p.Batch.Rows, h.hidden)
	h.firsts.gather(p, firsts, h.matrix(p, x), false)
	h.rowScorer.forward(p, h.drop.apply(p, h.dropped, h.pooler.forward(p, firsts)), p.Batch.Global.Rows)
	if n := h.predictions(p); n > 0 {
		picked := h.picked.Matrix(n, h.hidden)
		h.asked.gather(p, picked, h.matrix(p, x), false)
		h.tokenScorer.forward(p, h.norm.forward(p, h.normed, h.transform.forward(p, picked)), p.Batch.Global.Masked)
	}
}

func (h *heads) backward(p *Pass, dx, _, _, _ device.Tensor) {
	rows := p.Batch.Rows
	dStates := h.matrix(p, dx)
	a := h.spare[0]
	b := h.spare[1]
	p.Device.Zero(dStates.Buffer)
	dDropped := h.rowScorer.backward(p, a, h.drop.apply(p, h.dropped, h.pooler.output(rows)))
	dFirsts := h.pooler.backward(p, b, h.drop.apply(p, a, dDropped), h.firstStates.Matrix(rows, h.hidden), false)
	h.firsts.scatter(p, dStates, dFirsts, rows)
	if n := h.predictions(p); n > 0 {
		h.tokenScorer.backward(p, a, h.normed.Matrix(n, h.hidden))
		dTransformed := h.norm.backward(p, b, a, h.transform.output(n))
		h.asked.scatter(p, dStates, h.transform.backward(p, a, dTransformed, h.picked.Matrix(n, h.hidden), false), n)
	}
}
