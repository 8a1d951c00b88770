package train

import (
	"context"
	"math"
	"strings"

	"ringside/rank/device"
	"ringside/rank/train/zero"
)

// distance is how far the given engine is from the reference, over all ranks' shards.
type distance struct {
	apart, moved float64 // squared norms: of the difference, and of the reference's change since the start
	largest      float64 // difference in one element
	outside      float64 // elements that fail ColossalAI's check
	elements     float64
}

func (d *distance) relative() float64 {
	if d.apart == 0 {
		return 0
	}
	return math.Sqrt(d.apart / d.moved)
}

// ColossalAI's check is |a - b| ≤ closeAbsolute + closeRelative·|b|.
const closeAbsolute, closeRelative = 1e-2, 1e-3

func (d *distance) add(given, reference, start float64) {
	gap := math.Abs(given - reference)
	d.apart += gap * gap
	d.moved += (reference - start) * (reference - start)
	d.largest = max(d.largest, gap)
	d.elements++
	if !(gap <= closeAbsolute+closeRelative*math.Abs(reference)) {
		d.outside++
	}
}

func (d *distance) join(other distance) {
	*d = distance{d.apart + other.apart, d.moved + other.moved, max(d.largest, other.largest), d.outside + other.outside, d.elements + other.elements}
}

// comparison is the distance of the whole model, and of each tensor by its name.
type comparison struct {
	distance
	tensors map[string]*distance
}

// compare measures a section of the given engine, times scale, against the reference's.
func (p *parity) compare(ctx context.Context, which zero.Section, scale float64) (*comparison, error) {
	all := &comparison{tensors: map[string]*distance{}}
	for i, param := range p.given.model.Params {
		// The true gradient of key.bias is zero, so optimizers amplify its noise.
		if strings.HasSuffix(param.Name, "key.bias") {
			continue
		}
		own, err := p.compareShard(ctx, which, i, scale)
		if err != nil {
			return nil, err
		}
		shards, err := p.given.gatherFloats(ctx, own.apart, own.moved, own.largest, own.outside, own.elements)
		if err != nil {
			return nil, err
		}
		tensor := &distance{}
		for _, d := range shards {
			tensor.join(distance{d[0], d[1], d[2], d[3], d[4]})
		}
		all.tensors[param.Name] = tensor
		all.join(*tensor)
	}
	return all, nil
}

// compareShard measures this rank's part of the model's ith tensor.
func (p *parity) compareShard(ctx context.Context, which zero.Section, i int, scale float64) (own distance, err error) {
	param := p.given.model.Params[i]
	first, count := p.given.state.Own(i)
	isCopy := p.given.state.Place >= param.Parts()
	if count == 0 || isCopy {
		return own, nil
	}
	given, err := download(ctx, p.given.Device, p.given.state.Part(which, i, first, count))
	if err != nil {
		return own, err
	}
	wholeFirst, covered := param.Cover(first, count)
	reference, err := download(ctx, p.given.Device, p.reference.state.Part(which, i, wholeFirst, covered))
	if err != nil {
		return own, err
	}
	reference = param.Pick(reference, wholeFirst, first, count)
	start := make([]float32, count)
	if which == zero.Master {
		start, err = p.start.part(i, param, first, count)
		if err != nil {
			return own, err
		}
	}
	for j := range count {
		own.add(scale*float64(given[j]), float64(reference[j]), float64(start[j]))
	}
	return own, nil
}

func download(ctx context.Context, d device.Device, t device.Tensor) ([]float32, error) {
	values := make([]float32, t.Count())
	if t.Type == device.Float32 {
		return values, d.Download(ctx, device.BytesOf(values), t.Buffer)
	}
	halves := make([]uint16, t.Count())
	if err := d.Download(ctx, device.BytesOf(halves), t.Buffer); err != nil {
		return nil, err
	}
	for i, bits := range halves {
		values[i] = t.Type.Widen(bits)
	}
	return values, nil
}
