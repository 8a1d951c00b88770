package model

import (
	"math/rand/v2"

	"ringside/rank/train/data"
	"ringside/spec"
)

// Sampler returns a function that draws one row of a model's built-in, learnable data.
func Sampler(name string, c spec.ModelConfig, columns []data.Column) func(data.Row, *rand.Rand) {
	switch name {
	case spec.ModelMLP:
		return samplePoint
	case spec.ModelResNet:
		return images{classes: c.NumClasses, height: columns[columnInputs].Shape[1], width: columns[columnInputs].Shape[2]}.sample
	default:
		return text{config: c, pretraining: name == spec.ModelBERT}.sample
	}
}

// samplePoint draws from two overlapping clouds, one for each class. The best
// separator is a plane, so a linear model can learn it.
func samplePoint(dst data.Row, random *rand.Rand) {
	label := random.IntN(mlpClasses)
	dst.Ints(columnLabels)[0] = int32(label)
	inputs := dst.Floats(columnInputs)
	for i := range inputs {
		centre := float64((i+label)%2*2 - 1)
		inputs[i] = float32(centre + random.NormFloat64())
	}
}

// images are noise over a pattern of their class: a 4×4 grid of light and dark in each channel.
type images struct{ classes, height, width int }

func (im images) sample(dst data.Row, random *rand.Rand) {
	const grid = 4
	label := random.IntN(im.classes)
	dst.Ints(columnLabels)[0] = int32(label)
	pattern, inputs := data.Mix(uint64(label)), dst.Floats(columnInputs)
	for line := range imageChannels * im.height {
		cells := pattern >> (line / im.height * grid * grid) >> (line % im.height * grid / im.height * grid)
		for x := range im.width {
			inputs[line*im.width+x] = float32(cells>>(x*grid/im.width)&1) - 0.5 + float32(random.NormFloat64())
		}
	}
}

// text is rows on one topic each, of half the full length or more. Most of a row
// is its topic's main word, so attending to the rest predicts a masked token
// four times in five. The classifier's label follows from the topic. In
// pretraining, a second sentence that does not follow has a word of its own.
type text struct {
	config      spec.ModelConfig
	pretraining bool
}

const (
	topics, topicWords = 8, 4
	mainWordFraction   = 0.8
)

// The words that belong to no topic.
const (
	wordFirst = topics*topicWords + iota
	wordMask
	wordUnrelated
	wordCount
)

// id spreads the words over the vocabulary, clear of token 0.
func (t text) id(word int) int32 { return int32(1 + word*(t.config.VocabSize-1)/wordCount) }

func (t text) sample(dst data.Row, random *rand.Rand) {
	for _, column := range dst {
		clear(column)
	}
	ids := dst.Ints(columnIDs)
	length := max(2, len(ids)-random.IntN(len(ids)/2+1))
	topic := random.IntN(topics)
	for i := range length {
		word := topic * topicWords
		if random.Float64() > mainWordFraction {
			word += 1 + random.IntN(topicWords-1)
		}
		ids[i] = t.id(word)
		dst.Ints(columnMask)[i] = 1
		dst.Ints(columnSegments)[i] = int32(min(2*i/length, t.config.TypeVocabSize-1))
	}
	// The classifier's rows do not all start with one token. A new model would then see them
	// all alike, and with even labels their gradients would cancel and leave only rounding.
	if !t.pretraining {
		dst.Ints(columnRowLabels)[0] = int32(topic % t.config.NumLabels)
		return
	}
	ids[0] = t.id(wordFirst)
	// One token is masked in each of equal stretches, which keeps them apart and in order.
	positions := dst.Ints(columnMaskedPositions)
	count := max(1, len(positions)*length/len(ids))
	for i := range count {
		from, to := 1+i*(length-1)/count, 1+(i+1)*(length-1)/count
		at := from + random.IntN(to-from)
		positions[i] = int32(at)
		dst.Ints(columnMaskedIDs)[i] = ids[at]
		ids[at] = t.id(wordMask)
	}
	if random.IntN(2) == 1 {
		dst.Ints(columnRowLabels)[0] = 1
		for i := length / 2; i < length; i += 2 {
			if ids[i] != t.id(wordMask) {
				ids[i] = t.id(wordUnrelated)
			}
		}
	}
}
