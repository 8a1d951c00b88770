package train

import (
	"cmp"
	"errors"
	"fmt"

	"ringside/rank/train/data"
	"ringside/rank/train/model"
	"ringside/rank/train/tensorfile"
	"ringside/spec"
	"ringside/wire"
)

// The sizes of the built-in data. There are more training rows if one global batch needs them.
const (
	builtInRows, builtInEvalRows = 8192, 512
	builtInTokens, builtInImage  = 128, 32
	builtInMaskedFraction        = 0.15
)

// inputs holds a spec's config and data sets, or the built-in ones.
type inputs struct {
	config      spec.ModelConfig
	train, eval data.Set // eval is nil if there is no evaluation
}

func label(key string, path spec.Path) string {
	if path.IsBlob() {
		return fmt.Sprintf("%s (upload %.19s)", key, path)
	}
	return fmt.Sprintf("%s (%s)", key, path)
}

func openInputs(job *wire.Job, t *spec.Train) (_ *inputs, err error) {
	in := &inputs{}
	in.config, err = readConfig(job, t)
	if err != nil {
		return nil, err
	}
	if fault := t.SplitFault(in.config); fault != "" {
		return nil, tensorfile.Bad("train.tensor_parallel", "Change it, or the config's file.", "%s", fault)
	}
	if err := in.openSets(job, t); err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (in *inputs) close() {
	for _, set := range []data.Set{in.train, in.eval} {
		if set != nil {
			set.Close()
		}
	}
}

func readConfig(job *wire.Job, t *spec.Train) (config spec.ModelConfig, err error) {
	if t.Config == nil {
		return config, nil
	}
	path := t.Config.File
	if path == "" {
		return t.Config.Keys, nil
	}
	file, err := tensorfile.OpenInput(job.File(path), label("train.config", path))
	if err != nil {
		return config, err
	}
	defer file.Close()
	text := make([]byte, min(file.Size, spec.MaxDocumentBytes+1))
	if err := file.ReadAt(text, 0); err != nil {
		return config, err
	}
	config, err = spec.ParseModelConfig(t.Model, text)
	if invalid, ok := errors.AsType[spec.Invalid](err); ok {
		err = file.Bad("Correct the file, or give its keys in the spec.", "is not a config for %s: %v", t.Model, invalid)
	}
	return config, err
}

func (in *inputs) openSets(job *wire.Job, t *spec.Train) (err error) {
	columns := model.Columns(t.Model, in.config)
	globalBatch := t.GlobalBatch(job.Spec.Ranks())
	source := data.Source{Path: job.File(t.Data.Path), Label: label("train.data.path", t.Data.Path)}
	generate := func(first, rows int) data.Set {
		return data.Generate(columns, first, rows, *t.Seed, model.Sampler(t.Model, in.config, columns))
	}
	if t.Data.Path == "" {
		source.Label = "train.data.sequence_length"
		columns = data.Resolve(columns, builtInSizes(t, in.config))
	} else {
		in.train, err = data.Open(source, columns)
		if err != nil {
			return err
		}
		columns = in.train.Columns()
	}
	if tokens := columns[0].Width(); t.ReadsText() && tokens > in.config.Positions {
		return tensorfile.Bad(source.Label, "Shorten the rows, or raise the config's max_position_embeddings.",
			"gives rows of %d tokens in %q, and the model's max_position_embeddings is %d", tokens, columns[0].Name, in.config.Positions)
	}
	if in.train == nil {
		in.train = generate(0, max(builtInRows, globalBatch))
	}
	if in.train.Rows() < globalBatch {
		return tensorfile.Bad(source.Label, "Lower train.batch_size, train.grad_accumulation or the number of ranks, or add rows.",
			"has %s, fewer than one global batch of %d", spec.Count(in.train.Rows(), "row"), globalBatch)
	}

	switch {
	case t.Eval == nil:
	case t.Eval.Path == "":
		in.eval = generate(-builtInEvalRows, builtInEvalRows)
	default:
		source = data.Source{Path: job.File(t.Eval.Path), Label: label("train.eval.path", t.Eval.Path), Eval: true}
		in.eval, err = data.Open(source, columns)
		if err != nil {
			return err
		}
		if in.eval.Rows() == 0 {
			return tensorfile.Bad(source.Label, "Add rows, or remove train.eval.", "has no rows")
		}
	}
	return nil
}

func builtInSizes(t *spec.Train, c spec.ModelConfig) map[int]int {
	tokens := cmp.Or(t.Data.SequenceLength, min(builtInTokens, c.Positions))
	side := cmp.Or(t.Data.ImageSize, builtInImage)
	return map[int]int{
		data.OpenTokens: tokens, data.OpenMasked: int(builtInMaskedFraction*float64(tokens)) + 1,
		data.OpenHeight: side, data.OpenWidth: side,
	}
}
