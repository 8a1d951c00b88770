package spec

import "cmp"

// Train describes built-in training.
type Train struct {
	Model     string     `json:"model" enum:"repeated_mlp" doc:"The model to train."`
	Init      Path       `json:"init,omitempty" doc:"A safetensors file of starting weights. Default: drawn from the seed."`
	Data      *Data      `json:"data,omitempty" doc:"Default: built-in data that can be learned."`
	Seed      *int64     `json:"seed,omitempty" doc:"Seeds the weights, the built-in data and the shuffle. Default: 1024."`
	BatchSize int        `json:"batch_size,omitempty" minimum:"1" maximum:"1048576" doc:"Rows for each rank and step. Default: 16."`
	Steps     int        `json:"steps,omitempty" minimum:"1" maximum:"1000000000" doc:"Default: 200."`
	Optimizer *Optimizer `json:"optimizer,omitempty" doc:"Default: Adam."`
	Inject    *Inject    `json:"inject,omitempty" doc:"A fire drill, on the first attempt only."`
}

// Data says where training rows come from.
type Data struct {
	Path    Path  `json:"path,omitempty" doc:"A safetensors file. Default: built-in data."`
	Shuffle *bool `json:"shuffle,omitempty" doc:"Whether each epoch takes the rows in a new order. Default: true."`
}

// Optimizer is the update rule.
type Optimizer struct {
	Name        string    `json:"name,omitempty" enum:"adam" doc:"Default: adam."`
	LR          *float64  `json:"lr,omitempty" minimum:"0" doc:"Learning rate. Default: 0.001."`
	Betas       []float64 `json:"betas,omitempty" doc:"Decay of the first and second moments. Default: [0.9, 0.999]."`
	Eps         *float64  `json:"eps,omitempty" minimum:"0" doc:"Added to the denominator. Default: 1e-8."`
	WeightDecay *float64  `json:"weight_decay,omitempty" minimum:"0" doc:"Default: 0."`
}

// The faults that a fire drill can inject.
const (
	FaultNaNGrad = "nan_grad"
	FaultHang    = "hang"
	FaultCrash   = "crash"
)

// Inject makes one rank go wrong at one step, to show that the fault is caught.
type Inject struct {
	Step  int    `json:"step" minimum:"1" doc:"The step, counted from 1."`
	Rank  int    `json:"rank,omitempty" minimum:"0" doc:"Default: 0."`
	Fault string `json:"fault" enum:"nan_grad,hang,crash" doc:"What goes wrong."`
}

func (t *Train) fillDefaults(Kind) {
	t.Data = cmp.Or(t.Data, &Data{})
	t.Data.Shuffle = cmp.Or(t.Data.Shuffle, new(true))
	t.Seed = cmp.Or(t.Seed, new(int64(1024)))
	t.BatchSize = cmp.Or(t.BatchSize, 16)
	t.Steps = cmp.Or(t.Steps, 200)
	t.Optimizer = cmp.Or(t.Optimizer, &Optimizer{})
	o := t.Optimizer
	o.Name = cmp.Or(o.Name, "adam")
	o.LR = cmp.Or(o.LR, new(1e-3))
	if o.Betas == nil {
		o.Betas = []float64{0.9, 0.999}
	}
	o.Eps = cmp.Or(o.Eps, new(1e-8))
	o.WeightDecay = cmp.Or(o.WeightDecay, new(0.0))
}

func (t *Train) validate(p *problems, s *Spec) {
	ranks := s.Ranks()
	if b := t.Optimizer.Betas; len(b) != 2 || min(b[0], b[1]) < 0 || max(b[0], b[1]) >= 1 {
		p.add("train.optimizer.betas", "must be two numbers from 0 up to but not including 1, such as [0.9, 0.999]")
	}
	if in := t.Inject; in != nil {
		if in.Rank >= ranks {
			p.add("train.inject.rank", "%d is not one of the run's %d ranks; use 0 to %d", in.Rank, ranks, ranks-1)
		}
		if in.Step > t.Steps {
			p.add("train.inject.step", "%d comes after the last step; use 1 to %d", in.Step, t.Steps)
		}
	}
}

func (t *Train) inputs() []Input {
	inputs := []Input{{"train.init", &t.Init}}
	if t.Data != nil {
		inputs = append(inputs, Input{"train.data.path", &t.Data.Path})
	}
	return inputs
}
