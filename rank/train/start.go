package train

import (
	"slices"
	"strings"

	"ringside/rank/device"
	"ringside/rank/train/data"
	"ringside/rank/train/model"
	"ringside/rank/train/tensorfile"
	"ringside/rank/train/zero"
)

// initializer supplies the weights that a run starts from: a file's, or random ones from the seed.
type initializer struct {
	file  *tensorfile.File // nil if they are drawn
	seed  int64
	round device.DType

	values, torch []float32
	scratch       tensorfile.Scratch
}

// openInitializer returns an initializer that rounds its weights to a type.
func (e *engine) openInitializer(round device.DType) (s *initializer, err error) {
	s = &initializer{seed: *e.spec.Seed, round: round}
	if path := e.spec.Init; path != "" {
		s.file, err = tensorfile.Open(e.Job.File(path), label("train.init", path))
	}
	return s, err
}

func (s *initializer) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// oldNames are what the first BERT checkpoints call a layer norm's tensors.
var oldNames = strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")

// part returns count of the elements that the rank holds of a tensor, from from on. They are valid until the next call.
func (s *initializer) part(index int, p model.Param, from, count int) ([]float32, error) {
	first, covered := p.Cover(from, count)
	s.values = slices.Grow(s.values[:0], covered)[:covered]
	if s.file == nil {
		p.Draw(s.values, first, data.Mix(data.Mix(uint64(s.seed))+uint64(index)))
	} else if err := s.read(p, first); err != nil {
		return nil, err
	}
	values := p.Pick(s.values, first, from, count)
	for i, v := range values {
		values[i] = s.round.Round(v)
	}
	return values, nil
}

func (s *initializer) read(p model.Param, first int) error {
	name := p.Name
	if old := oldNames.Replace(name); !s.file.Has(name) && s.file.Has(old) {
		name = old
	}
	tensor, err := s.file.Tensor(name, p.Shape, false)
	switch {
	case err != nil || len(s.values) == 0:
		return err
	case !p.Reordered():
		return tensor.Floats(s.values, first, &s.scratch)
	}
	s.torch = slices.Grow(s.torch[:0], p.Len())[:p.Len()]
	if err := tensor.Floats(s.torch, 0, &s.scratch); err != nil {
		return err
	}
	for i := range s.values {
		s.values[i] = s.torch[p.TorchIndex(first+i)]
	}
	return nil
}

// statNames are the two halves of a batch norm's statistics, and their starting values.
var statNames = [...]struct {
	suffix string
	start  float32
}{{".running_mean", 0}, {".running_var", 1}}

// initWeights sets this rank's own shard, a little at a time.
func (e *engine) initWeights(s *initializer) error {
	for i, p := range e.model.Params {
		// Even a rank that owns none of a tensor looks it up, so that all ranks see what a file lacks.
		if _, err := s.part(i, p, 0, 0); err != nil {
			return err
		}
		first, count := e.state.Own(i)
		run := 1 << 16
		if p.Reordered() { // it is read whole each time
			run = count
		}
		for at := first; at < first+count; at += run {
			values, err := s.part(i, p, at, min(run, first+count-at))
			if err != nil {
				return err
			}
			e.Device.Upload(e.state.Part(zero.Master, i, at, len(values)).Buffer, device.BytesOf(values))
		}
	}
	var running []float32
	for _, stat := range e.model.Stats {
		for _, half := range statNames {
			values := slices.Repeat([]float32{half.start}, stat.Channels)
			if name := stat.Name + half.suffix; s.file != nil && s.file.Has(name) {
				tensor, err := s.file.Tensor(name, []int{stat.Channels}, false)
				if err != nil {
					return err
				}
				if err := tensor.Floats(values, 0, &s.scratch); err != nil {
					return err
				}
			}
			running = append(running, values...)
		}
	}
	e.Device.Upload(e.model.Running.Buffer, device.BytesOf(running))
	return nil
}
