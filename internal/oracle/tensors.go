package oracle

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/nlpodyssey/safetensors"
)

// Tensors holds elements by their tensor's name.
type Tensors map[string][]float64

// ReadTensors reads the float32 and float64 tensors of a safetensors file. It
// shares no code with the engine's reader, which is under test.
func ReadTensors(content []byte) (Tensors, error) {
	file, err := safetensors.Deserialize(content)
	if err != nil {
		return nil, fmt.Errorf("read tensors: %w", err)
	}
	tensors := Tensors{}
	for _, name := range file.Names() {
		view, _ := file.Tensor(name)
		for element := range slices.Chunk(view.Data(), int(view.DType().Size())) {
			switch view.DType() {
			case safetensors.F32:
				tensors[name] = append(tensors[name], float64(math.Float32frombits(binary.LittleEndian.Uint32(element))))
			case safetensors.F64:
				tensors[name] = append(tensors[name], math.Float64frombits(binary.LittleEndian.Uint64(element)))
			default:
			}
		}
	}
	return tensors, nil
}

// minus is scale·(t - other), for each tensor of t.
func (t Tensors) minus(other Tensors, scale float64) (Tensors, error) {
	difference := Tensors{}
	for name, values := range t {
		if len(other[name]) != len(values) {
			return nil, fmt.Errorf("%s has %d elements, want %d", name, len(other[name]), len(values))
		}
		for i, value := range values {
			difference[name] = append(difference[name], scale*(value-other[name][i]))
		}
	}
	return difference, nil
}

// relativeError is ‖got - t‖ / ‖t‖.
func (t Tensors) relativeError(got Tensors) (float64, error) {
	difference, err := t.minus(got, 1)
	return difference.norm() / t.norm(), err
}

// norm leaves out key.bias: its true gradient is zero, so optimizers amplify its noise.
func (t Tensors) norm() float64 {
	var squares float64
	for name, values := range t {
		if strings.HasSuffix(name, "key.bias") {
			continue
		}
		for _, value := range values {
			squares += value * value
		}
	}
	return math.Sqrt(squares)
}
