package train

import (
	"context"
	"fmt"
	"math/rand/v2"

	"ringside/rank/device"
	"ringside/rank/train/model"
	"ringside/rank/train/tensorfile"
)

// flatWeights lays a model's tensors end to end in one buffer, and their
// gradients alike in another, so that a check, a reduction or an update is one
// operation however many tensors there are. It implements [model.Weights].
type flatWeights struct {
	memory        device.Memory
	params        []model.Param
	bounds        []int64 // tensor i is the elements from bounds[i] up to bounds[i+1]
	values, grads device.Buffer
	ends, whole   device.Pieces // by tensor, and as one
}

func newFlatWeights(memory device.Memory, params []model.Param) (*flatWeights, error) {
	w := &flatWeights{memory: memory, params: params, bounds: make([]int64, len(params)+1)}
	for i, p := range params {
		w.bounds[i+1] = w.bounds[i] + int64(p.Len())
	}
	if err := allocate(memory, int(w.bounds[len(params)])*device.Float32.Size(), &w.values, &w.grads); err != nil {
		return nil, err
	}
	var pieces []device.Piece
	for i, p := range params {
		pieces = device.AppendPieces(pieces, i, int(w.bounds[i]), p.Len(), true)
	}
	var err error
	if w.ends, err = device.UploadPieces(memory, pieces); err != nil {
		return nil, err
	}
	w.whole, err = device.UploadPieces(memory, device.AppendPieces(nil, 0, 0, w.ends.End, true))
	return w, err
}

// allocate gives each of the buffers size bytes.
func allocate(memory device.Memory, size int, buffers ...*device.Buffer) (err error) {
	for _, b := range buffers {
		if *b, err = memory.Alloc(size); err != nil {
			return err
		}
	}
	return nil
}

func (w *flatWeights) Value(param int) device.Buffer { return w.part(w.values, param) }
func (w *flatWeights) Grad(param int) device.Buffer  { return w.part(w.grads, param) }

func (w *flatWeights) part(flat device.Buffer, param int) device.Buffer {
	size := device.Float32.Size()
	return flat.Slice(int(w.bounds[param])*size, int(w.bounds[param+1]-w.bounds[param])*size)
}

// draw starts the weights from a seed. Every rank draws the same, so none are sent.
func (w *flatWeights) draw(seed int64) {
	for i, p := range w.params {
		random := rand.New(rand.NewPCG(uint64(seed), uint64(i)))
		values := make([]float32, p.Len())
		for j := range values {
			values[j] = p.Draw(random)
		}
		w.memory.Upload(w.Value(i), device.BytesOf(values))
	}
}

func (w *flatWeights) load(file *tensorfile.File) error {
	for i, p := range w.params {
		tensor, err := file.Tensor(p.Name, p.Shape, false)
		if err != nil {
			return err
		}
		values := make([]float32, p.Len())
		tensor.Floats(values, 0)
		w.memory.Upload(w.Value(i), device.BytesOf(values))
	}
	return nil
}

func (w *flatWeights) save(ctx context.Context, path string) error {
	values := make([]float32, w.ends.End)
	if err := w.memory.Download(ctx, device.BytesOf(values), w.values); err != nil {
		return err
	}
	tensors := make(map[string]tensorfile.Floats, len(w.params))
	for i, p := range w.params {
		tensors[p.Name] = tensorfile.Floats{Shape: p.Shape, Values: values[w.bounds[i]:w.bounds[i+1]]}
	}
	if err := tensorfile.Write(path, tensors); err != nil {
		return fmt.Errorf("save the model: %w", err)
	}
	return nil
}
