package spec

import "cmp"

// The optimizers.
const (
	OptimizerSGD   = "sgd"
	OptimizerAdam  = "adam"
	OptimizerAdamW = "adamw"
	OptimizerLAMB  = "lamb"
)

// Optimizer is the update rule.
type Optimizer struct {
	Name        string    `json:"name,omitempty" enum:"sgd,adam,adamw,lamb" doc:"Default: adam."`
	LR          *float64  `json:"lr,omitempty" minimum:"0" doc:"Learning rate. Default: 0.001."`
	Momentum    float64   `json:"momentum,omitempty" minimum:"0" maximum:"1" doc:"For sgd. Default: 0."`
	Betas       []float64 `json:"betas,omitempty" doc:"Decay of the first and second moments; not for sgd. Default: [0.9, 0.999]."`
	Eps         *float64  `json:"eps,omitempty" minimum:"0" doc:"Added to the denominator; not for sgd. Default: 1e-8."`
	WeightDecay *float64  `json:"weight_decay,omitempty" minimum:"0" doc:"adamw and lamb leave out one-dimensional tensors. Default: 0, but 0.01 for adamw."`
}

func (o *Optimizer) fillDefaults() {
	o.Name = cmp.Or(o.Name, OptimizerAdam)
	o.LR = cmp.Or(o.LR, new(1e-3))
	if o.Name == OptimizerAdamW {
		o.WeightDecay = cmp.Or(o.WeightDecay, new(0.01))
	}
	o.WeightDecay = cmp.Or(o.WeightDecay, new(0.0))
	if o.Name == OptimizerSGD {
		return
	}
	if o.Betas == nil {
		o.Betas = []float64{0.9, 0.999}
	}
	o.Eps = cmp.Or(o.Eps, new(1e-8))
}

func (o *Optimizer) validate(p *problems) {
	sgd := o.Name == OptimizerSGD
	p.refuse("train.optimizer.momentum", !sgd && o.Momentum != 0, o.Name)
	p.refuse("train.optimizer.betas", sgd && o.Betas != nil, o.Name)
	p.refuse("train.optimizer.eps", sgd && o.Eps != nil, o.Name)
	if b := o.Betas; !sgd && (len(b) != 2 || min(b[0], b[1]) < 0 || max(b[0], b[1]) >= 1) {
		p.add("train.optimizer.betas", "must be two numbers from 0 up to but not including 1, such as [0.9, 0.999]")
	}
}

// The schedules.
const (
	ScheduleConstant     = "constant"
	ScheduleWarmupLinear = "warmup_linear"
	ScheduleWarmupCosine = "warmup_cosine"
)

// Schedule gives each step's learning rate.
type Schedule struct {
	Name            string  `json:"name,omitempty" enum:"constant,warmup_linear,warmup_cosine" doc:"Default: constant."`
	WarmupSteps     int     `json:"warmup_steps,omitempty" minimum:"0" maximum:"1000000000" doc:"For warmup_linear: steps from 0 up to the full rate. Default: 0."`
	StartWarmupStep int     `json:"start_warmup_step,omitempty" minimum:"-1000000000" maximum:"1000000000" doc:"For warmup_linear: the step at which the warm-up starts. Default: 0."`
	WarmupEpochs    int     `json:"warmup_epochs,omitempty" minimum:"0" maximum:"1000000" doc:"For warmup_cosine: epochs from 0 up to the full rate. Default: 0."`
	TMax            int     `json:"t_max,omitempty" minimum:"1" maximum:"1000000000" doc:"For warmup_cosine: the epoch at which the rate reaches eta_min. Default: the run's epochs."`
	EtaMin          float64 `json:"eta_min,omitempty" minimum:"0" doc:"For warmup_cosine: the lowest rate. Default: 0."`
}

func (s *Schedule) validate(p *problems) {
	linear := s.Name == ScheduleWarmupLinear
	cosine := s.Name == ScheduleWarmupCosine
	choice := "the schedule " + s.Name
	p.refuse("train.schedule.warmup_steps", !linear && s.WarmupSteps != 0, choice)
	p.refuse("train.schedule.start_warmup_step", !linear && s.StartWarmupStep != 0, choice)
	p.refuse("train.schedule.warmup_epochs", !cosine && s.WarmupEpochs != 0, choice)
	p.refuse("train.schedule.t_max", !cosine && s.TMax != 0, choice)
	p.refuse("train.schedule.eta_min", !cosine && s.EtaMin != 0, choice)
}

// LossScale keeps small fp16 gradients from rounding to zero.
type LossScale struct {
	Initial    float64 `json:"initial,omitempty" minimum:"1e-9" maximum:"1e30" doc:"Default: 65536, but 32 for parity."`
	Interval   int     `json:"interval,omitempty" minimum:"1" doc:"The scale doubles after this many clean steps in a row. Default: 1000."`
	Hysteresis int     `json:"hysteresis,omitempty" minimum:"1" doc:"The scale halves after this many overflows. Default: 1, but 2 for parity."`
	Min        float64 `json:"min,omitempty" minimum:"1e-9" maximum:"1e30" doc:"An overflow at this scale is a fault. Default: 1."`
}

func (l *LossScale) fillDefaults(usual LossScale) {
	l.Initial = cmp.Or(l.Initial, usual.Initial)
	l.Interval = cmp.Or(l.Interval, usual.Interval)
	l.Hysteresis = cmp.Or(l.Hysteresis, usual.Hysteresis)
	l.Min = cmp.Or(l.Min, usual.Min)
}
