package train

import (
	"context"
	"fmt"
	"math"
	"strings"

	"ringside/rank/device"
	"ringside/rank/session"
	"ringside/rank/train/zero"
	"ringside/spec"
	"ringside/wire"
)

// parity trains the given configuration beside plain float32 data parallelism,
// step by step, from the same rounded weights. Each rank compares its own shard.
type parity struct {
	given, reference *engine
	start            *starter
	gradient         *comparison // nil until a step has had a finite one
	gradientStep     int
}

func runParity(ctx context.Context, s *session.Session) (err error) {
	given := *s.Job.Spec.Train
	given.Eval = nil
	plain := given
	plain.Zero, plain.Precision, plain.Inject = 0, spec.PrecisionFP32, nil
	plain.ActivationCheckpointing, plain.ExchangePadding = false, false

	p := &parity{}
	if p.given, err = prepare(s, &given); err != nil {
		return err
	}
	defer p.given.close()
	if p.reference, err = prepare(s, &plain); err != nil {
		return err
	}
	defer p.reference.close()
	if p.start, err = p.given.openStarter(p.given.state.Type); err != nil {
		return err
	}
	defer p.start.close()
	for _, e := range []*engine{p.given, p.reference} {
		if err := e.initWeights(p.start); err != nil {
			return err
		}
	}
	return together(ctx, p.train, p.given, p.reference)
}

func (p *parity) train(ctx context.Context, report *reporter) error {
	for p.given.step < p.given.spec.Steps {
		if err := p.next(ctx, report); err != nil {
			return atStep(p.given.step, err)
		}
	}
	if err := report.close(); err != nil {
		return err
	}
	update, err := p.compare(ctx, zero.Master, 1)
	if err != nil {
		return err
	}
	for _, check := range p.checks(&update.distance) {
		if err := p.emit(check); err != nil {
			return err
		}
	}
	if err := p.saveErrors(update); err != nil {
		return err
	}
	return p.given.saveModel(ctx)
}

func (p *parity) next(ctx context.Context, report *reporter) error {
	given, err := p.given.measure(ctx)
	if err == nil {
		err = p.given.conclude(ctx, &given, true)
	}
	if err != nil {
		return err
	}
	// An overflow spends a batch without an update, so the reference goes without it too.
	reference, err := p.reference.measure(ctx)
	if err == nil {
		err = p.reference.conclude(ctx, &reference, given.finite())
	}
	if err != nil {
		return err
	}
	given.referenceLoss = reference.loss
	report.add(given.record)
	if err := p.given.judge(ctx, &given); err != nil {
		return err
	}
	if err := p.reference.judge(ctx, &reference); err != nil {
		return err
	}
	if p.gradient == nil && given.finite() {
		p.gradientStep = given.step
		p.gradient, err = p.compare(ctx, zero.Grads, 1/given.lossScale)
	}
	return err
}

// distance is how far the given engine is from the reference, over all ranks' shards.
type distance struct {
	apart, moved float64 // squares: of the difference, and of the reference's way from its start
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
	if d.elements++; !(gap <= closeAbsolute+closeRelative*math.Abs(reference)) {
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
	first, count := p.given.state.Own(i)
	if count == 0 {
		return own, nil
	}
	given, err := download(ctx, p.given.Device, p.given.state.Part(which, i, first, count))
	if err != nil {
		return own, err
	}
	reference, err := download(ctx, p.given.Device, p.reference.state.Part(which, i, first, count))
	start := make([]float32, count)
	if err == nil && which == zero.Master {
		start, err = p.start.part(i, p.given.model.Params[i], first, count)
	}
	for j := 0; j < count && err == nil; j++ {
		own.add(scale*float64(given[j]), float64(reference[j]), float64(start[j]))
	}
	return own, err
}

func download(ctx context.Context, d device.Device, t device.Tensor) ([]float32, error) {
	values := make([]float32, t.Count())
	if t.Type == device.Float32 {
		return values, d.Download(ctx, device.BytesOf(values), t.Buffer)
	}
	halves := make([]uint16, t.Count())
	err := d.Download(ctx, device.BytesOf(halves), t.Buffer)
	for i, bits := range halves {
		values[i] = t.Type.Widen(bits)
	}
	return values, err
}

// bounds lie between the worst errors of a correct fp16 engine and the least of
// one that drops one of four ranks' gradients. Float32 sums differ only in their
// order. At bf16 the two kinds of error overlap, so there is no bound.
func bounds(t *spec.Train) (gradient, update float64) {
	gradient, update = 0.02, 0.3
	if t.Model == spec.ModelResNet {
		gradient, update = 0.25, 0.7
	}
	switch t.Precision {
	case spec.PrecisionFP32:
		return 1e-4, update
	case spec.PrecisionBF16:
		return 0, 0
	}
	return gradient, update
}

func (p *parity) checks(update *distance) []spec.Check {
	e := p.given
	finite := spec.Check{
		Name: "finite gradients", Passed: p.gradient != nil,
		Detail: fmt.Sprintf("in %d of %s", e.step-e.skipped, spec.Count(e.step, "step")),
	}
	if p.gradient == nil {
		finite.Detail += ", so there is nothing to compare; lower train.loss_scale.initial, or raise train.steps"
		return []spec.Check{finite}
	}
	judge := func(name, when string, d *distance, bound float64) spec.Check {
		if bound == 0 {
			return spec.Check{Name: name, Passed: true, Detail: fmt.Sprintf("%.3g %s; not judged at bf16", d.relative(), when)}
		}
		return spec.Check{Name: name, Passed: d.relative() < bound, Detail: fmt.Sprintf("%.3g %s; the bound is %g", d.relative(), when, bound)}
	}
	gradientBound, updateBound := bounds(e.spec)
	return []spec.Check{
		finite,
		judge("gradient error", fmt.Sprintf("at step %d", p.gradientStep), &p.gradient.distance, gradientBound),
		judge("update error", "after "+spec.Count(e.step, "step"), update, updateBound),
		{
			Name: "ColossalAI's check", Passed: update.outside == 0,
			Detail: fmt.Sprintf("%.0f of %.0f weights are further from the reference than %g + %g·|w|; the largest difference is %.3g",
				update.outside, update.elements, closeAbsolute, closeRelative, update.largest),
		},
	}
}

func (p *parity) emit(check spec.Check) error {
	if p.given.Job.Rank != 0 {
		return nil
	}
	outcome := "passed"
	if !check.Passed {
		outcome = "FAILED"
	}
	fmt.Fprintf(p.given.Log, "%s  %s: %s\n", outcome, check.Name, check.Detail)
	return p.given.Emit(wire.Event{Check: &check})
}
