package train

import (
	"context"

	"ringside/rank/session"
	"ringside/rank/train/zero"
	"ringside/spec"
)

// parity trains the given configuration beside plain float32 data parallelism,
// step by step, from the same rounded weights. Each rank compares its own shard.
type parity struct {
	given, reference *engine
	start            *initializer
	gradient         *comparison // nil until a step has had a finite one
	gradientStep     int
}

func runParity(ctx context.Context, s *session.Session) (err error) {
	given := *s.Job.Spec.Train
	given.Eval = nil
	plain := given
	plain.Zero = 0
	plain.Precision = spec.PrecisionFP32
	plain.Inject = nil
	plain.ActivationCheckpointing = false
	plain.ExchangePadding = false

	p := &parity{}
	p.given, err = prepare(s, &given, given.TensorRanks())
	if err != nil {
		return err
	}
	defer p.given.close()
	p.reference, err = prepare(s, &plain, 1) // each rank takes its group's rows through the whole model
	if err != nil {
		return err
	}
	defer p.reference.close()
	p.start, err = p.given.openInitializer(p.given.state.Type)
	if err != nil {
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
	if err != nil {
		return err
	}
	if err := p.given.conclude(ctx, &given, true); err != nil {
		return err
	}
	reference, err := p.reference.measure(ctx)
	if err != nil {
		return err
	}
	// An overflow uses up a batch without an update, so the reference skips that update too.
	if err := p.reference.conclude(ctx, &reference, given.finite()); err != nil {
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
