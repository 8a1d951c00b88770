package spec

import (
	"cmp"
	"strings"
)

// The built-in models.
const (
	ModelMLP        = "repeated_mlp"
	ModelResNet     = "resnet18"
	ModelClassifier = "bert_classifier"
	ModelBERT       = "bert"
)

// The types in which training keeps activations, gradients and the weights that it computes with.
const (
	PrecisionFP32 = "fp32"
	PrecisionBF16 = "bf16"
	PrecisionFP16 = "fp16"
)

// MaxGlobalBatch bounds the rows of one step, which every rank keeps a few numbers for.
const MaxGlobalBatch = 1 << 24

// Train describes built-in training.
type Train struct {
	Model  string  `json:"model" enum:"repeated_mlp,resnet18,bert_classifier,bert" doc:"The model to train."`
	Config *Config `json:"config,omitempty" doc:"The model's sizes: keys that change its default, or a file such as bert_config.json."`
	Init   Path    `json:"init,omitempty" doc:"A safetensors file of starting weights. Default: drawn from the seed."`
	Data   *Data   `json:"data,omitempty" doc:"Default: built-in data that can be learned."`
	Seed   *int64  `json:"seed,omitempty" doc:"Seeds the weights, dropout, the built-in data and the shuffle. Default: 1024."`

	BatchSize        int `json:"batch_size,omitempty" minimum:"1" maximum:"1048576" doc:"Rows for each rank and pass or, with tensor_parallel, for each group of ranks. Default: 16."`
	GradAccumulation int `json:"grad_accumulation,omitempty" minimum:"1" maximum:"65536" doc:"Passes for each step. Default: 1."`
	Steps            int `json:"steps,omitempty" minimum:"1" maximum:"1000000000" doc:"Default: 200, but 5 for parity."`

	Optimizer   *Optimizer `json:"optimizer,omitempty" doc:"Default: Adam."`
	Schedule    *Schedule  `json:"schedule,omitempty" doc:"How the learning rate changes. Default: constant."`
	MaxGradNorm float64    `json:"max_grad_norm,omitempty" minimum:"0" doc:"Clips the gradient to this L2 norm. Default: no clipping."`

	Zero                    int        `json:"zero,omitempty" minimum:"0" maximum:"3" doc:"What is sharded: 1 the optimizer's state, 2 also gradients, 3 also weights. Default: 0, plain data parallelism."`
	TensorParallel          int        `json:"tensor_parallel,omitempty" minimum:"1" maximum:"1024" doc:"Neighbouring ranks that hold one copy of the model and take the same rows. They split a BERT's layers. It must divide the ranks and the heads, and needs zero 0 or 1. Default: 1."`
	BucketSize              Size       `json:"bucket_size,omitempty" doc:"Layers' gradients are reduced together up to this size. At zero 3 each layer goes alone. Default: 16M."`
	Precision               string     `json:"precision,omitempty" enum:"fp32,bf16,fp16" doc:"Master weights and the optimizer's state stay float32. Default: fp32."`
	LossScale               *LossScale `json:"loss_scale,omitempty" doc:"Dynamic loss scaling. Only fp16 uses it."`
	ActivationCheckpointing bool       `json:"activation_checkpointing,omitempty" doc:"Keep only each layer's output, and compute the rest again in the backward pass."`
	ExchangePadding         bool       `json:"exchange_padding,omitempty" doc:"Distribute each global batch by row length, so that ranks get about the same number of tokens. For the BERT models."`

	Eval  *Eval `json:"eval,omitempty" doc:"Measures accuracy on other rows. Default: none."`
	MLLog bool  `json:"mllog,omitempty" doc:"Print MLPerf's :::MLLOG lines in rank 0's log."`

	CheckpointEvery int    `json:"checkpoint_every,omitempty" minimum:"1" doc:"Steps between checkpoints; the last step makes one too. A later attempt resumes from the newest. Default: none."`
	CheckpointDir   string `json:"checkpoint_dir,omitempty" doc:"A folder that all nodes share, which gets a folder for each run. Default: checkpoints are kept by the server."`
	Resume          string `json:"resume,omitempty" doc:"Continue from a checkpoint: a run's id, or the absolute path of a run's folder in a checkpoint_dir."`

	Inject *Inject `json:"inject,omitempty" doc:"A fire drill, on the first attempt only."`
}

// Data says where training rows come from.
type Data struct {
	Path    Path  `json:"path,omitempty" doc:"A safetensors file, a CIFAR-10 binary file, or a folder of either. Default: built-in data."`
	Shuffle *bool `json:"shuffle,omitempty" doc:"Whether each epoch takes the rows in a new order. Default: true."`

	SequenceLength int `json:"sequence_length,omitempty" minimum:"2" maximum:"65536" doc:"Most tokens in a row of built-in text. Default: 128, or the model's positions if fewer."`
	ImageSize      int `json:"image_size,omitempty" minimum:"1" maximum:"4096" doc:"Height and width of built-in images. Default: 32."`
}

// Eval measures accuracy as training goes on, and after its last step.
type Eval struct {
	Path           Path    `json:"path,omitempty" doc:"Rows in any form that data.path takes. Default, with built-in data: built-in rows that training does not see."`
	EverySamples   int64   `json:"every_samples,omitempty" minimum:"1" doc:"Training rows between evaluations. Default: only after the last step."`
	TargetAccuracy float64 `json:"target_accuracy,omitempty" minimum:"0" maximum:"1" doc:"Training stops once accuracy reaches this. Default: none."`
}

// The faults that a fire drill can inject.
const (
	FaultNaNGrad = "nan_grad"
	FaultBitFlip = "bit_flip"
	FaultHang    = "hang"
	FaultCrash   = "crash"
	// These last from their step on. Only parity finds the first two.
	FaultDropGrad   = "drop_grad"
	FaultSkipUpdate = "skip_update"
	FaultSlow       = "slow"
)

// Inject makes one rank go wrong at one step, to show that the fault is caught.
type Inject struct {
	Step  int    `json:"step" minimum:"1" doc:"The step, counted from 1."`
	Rank  int    `json:"rank,omitempty" minimum:"0" doc:"Default: 0."`
	Fault string `json:"fault" enum:"nan_grad,bit_flip,hang,crash,slow,drop_grad,skip_update" doc:"What goes wrong. The last three persist from the step on, and the last two are for parity; skip_update affects every rank."`
}

// ReadsText reports whether the model is one of the BERTs.
func (t *Train) ReadsText() bool { return t.Model == ModelBERT || t.Model == ModelClassifier }

// GlobalBatch is the rows of one step, over all ranks.
func (t *Train) GlobalBatch(ranks int) int {
	return ranks / t.TensorRanks() * t.BatchSize * t.GradAccumulation
}

func (t *Train) fillDefaults(kind Kind) {
	steps := 200
	scale := LossScale{Initial: 65536, Interval: 1000, Hysteresis: 1, Min: 1}
	if kind == KindParity { // as in ColossalAI's test
		steps = 5
		scale.Initial = 32
		scale.Hysteresis = 2
	}
	if t.Model != ModelMLP {
		t.Config = cmp.Or(t.Config, &Config{})
		t.Config.fillDefaults(t.Model)
	}
	t.Data = cmp.Or(t.Data, &Data{})
	t.Data.Shuffle = cmp.Or(t.Data.Shuffle, new(true))
	t.Seed = cmp.Or(t.Seed, new(int64(1024)))
	t.BatchSize = cmp.Or(t.BatchSize, 16)
	t.GradAccumulation = cmp.Or(t.GradAccumulation, 1)
	t.Steps = cmp.Or(t.Steps, steps)
	t.Optimizer = cmp.Or(t.Optimizer, &Optimizer{})
	t.Optimizer.fillDefaults()
	t.Schedule = cmp.Or(t.Schedule, &Schedule{})
	t.Schedule.Name = cmp.Or(t.Schedule.Name, ScheduleConstant)
	t.BucketSize = cmp.Or(t.BucketSize, 16<<20)
	t.Precision = cmp.Or(t.Precision, PrecisionFP32)
	if t.Precision == PrecisionFP16 || t.LossScale != nil {
		t.LossScale = cmp.Or(t.LossScale, &LossScale{})
		t.LossScale.fillDefaults(scale)
	}
}

func (t *Train) validate(p *problems, s *Spec) {
	if t.Config != nil {
		t.Config.validate(p, t.Model)
	}
	t.Optimizer.validate(p)
	t.Schedule.validate(p)
	if scale := t.LossScale; scale != nil && scale.Initial < scale.Min {
		p.add("train.loss_scale.initial", "%g is below loss_scale.min, %g; raise it, or lower min", scale.Initial, scale.Min)
	}
	if rows := t.GlobalBatch(s.Ranks()); rows > MaxGlobalBatch {
		p.add("train.batch_size", "%d with %s and grad_accumulation %d makes %d rows a step; use at most %d",
			t.BatchSize, Count(s.Ranks(), "rank"), t.GradAccumulation, rows, MaxGlobalBatch)
	}
	t.validateTensorParallel(p, s)
	t.validateData(p)
	if t.CheckpointDir != "" && !strings.HasPrefix(t.CheckpointDir, "/") {
		p.add("train.checkpoint_dir", "must be an absolute path, on storage that the nodes share")
	}
	if strings.Contains(t.Resume, "/") && !strings.HasPrefix(t.Resume, "/") || strings.HasPrefix(t.Resume, ".") {
		p.add("train.resume", "must be a run's id, or an absolute path on the nodes")
	}
	if t.Resume != "" && s.Kind == KindParity {
		p.add("train.resume", "does not apply to parity, whose two engines start together; remove it, and give the weights as train.init")
	}
	if t.Inject != nil {
		t.Inject.validate(p, s)
	}
}

func (t *Train) validateData(p *problems) {
	if t.ExchangePadding && !t.ReadsText() {
		p.add("train.exchange_padding", "balances tokens, and %s has none; remove it", t.Model)
	}
	builtIn := t.Data.Path == ""
	if t.Data.SequenceLength != 0 && (!builtIn || !t.ReadsText()) {
		p.add("train.data.sequence_length", "shapes only the built-in data of bert and bert_classifier; remove it")
	}
	if t.Data.ImageSize != 0 && (!builtIn || t.Model != ModelResNet) {
		p.add("train.data.image_size", "shapes only the built-in data of resnet18; remove it")
	}
	if t.Eval != nil && t.Eval.Path == "" && !builtIn {
		p.add("train.eval.path", "is required with train.data.path; name the rows to evaluate on")
	}
}

func (in *Inject) validate(p *problems, s *Spec) {
	if ranks := s.Ranks(); in.Rank >= ranks {
		p.add("train.inject.rank", "%d is not one of the run's %d ranks; use 0 to %d", in.Rank, ranks, ranks-1)
	}
	if in.Step > s.Train.Steps {
		p.add("train.inject.step", "%d comes after the last step; use 1 to %d", in.Step, s.Train.Steps)
	}
	switch {
	case in.Fault == FaultBitFlip && (s.Ranks() == 1 || s.Train.Zero == 3):
		p.add("train.inject.fault", "bit_flip is found by comparing copies of the weights, and this run has one; use two or more ranks, and zero 0, 1 or 2")
	case (in.Fault == FaultDropGrad || in.Fault == FaultSkipUpdate) && s.Kind != KindParity:
		p.add("train.inject.fault", "%s is found only by comparing with a second engine; use kind: parity", in.Fault)
	case in.Fault == FaultDropGrad && !s.Train.ReadsText() && in.Rank%s.Train.TensorRanks() != 0:
		p.add("train.inject.rank", "%d only repeats the gradient of rank %d, since tensor_parallel splits no layer of %s; use that rank",
			in.Rank, in.Rank-in.Rank%s.Train.TensorRanks(), s.Train.Model)
	}
}

func (t *Train) inputs() []Input {
	inputs := []Input{{"train.init", &t.Init}}
	if t.Config != nil {
		inputs = append(inputs, Input{"train.config", &t.Config.File})
	}
	if t.Data != nil {
		inputs = append(inputs, Input{"train.data.path", &t.Data.Path})
	}
	if t.Eval != nil {
		inputs = append(inputs, Input{"train.eval.path", &t.Eval.Path})
	}
	return inputs
}
