package tensorfile

import (
	"errors"
	"fmt"
	"os"

	"github.com/nlpodyssey/safetensors"

	"ringside/rank/device"
)

// Floats is a float32 tensor to be written.
type Floats struct {
	Shape  []int
	Values []float32
}

// Write saves tensors at path. A reader finds the whole file there or none.
func Write(path string, tensors map[string]Floats) error {
	views := make(map[string]safetensors.TensorView, len(tensors))
	for name, t := range tensors {
		shape := make([]uint64, len(t.Shape))
		for i, size := range t.Shape {
			shape[i] = uint64(size)
		}
		view, err := safetensors.NewTensorView(safetensors.F32, shape, device.BytesOf(t.Values))
		if err != nil {
			return fmt.Errorf("tensor %s: %w", name, err)
		}
		views[name] = view
	}
	partial := path + ".partial"
	file, err := os.Create(partial)
	if err != nil {
		return err
	}
	defer os.Remove(partial)
	// Hugging Face's loaders refuse a file that doesn't name its format.
	err = safetensors.SerializeToWriter(views, map[string]string{"format": "pt"}, file)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(partial, path)
}
