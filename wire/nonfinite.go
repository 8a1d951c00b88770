package wire

// Nonfinite is the first step in which a rank's optimizer got a NaN or an infinity, leaving out routine fp16 overflows.
// It is also one after which the script failed, or that loss scaling could not get rid of.
type Nonfinite struct {
	Step int64 `json:"step" cbor:"1,keyasint"`
	// Tensor is the name of the parameter, or of the one nearest to the loss if there are several.
	Tensor string `json:"tensor" cbor:"2,keyasint,omitempty"`
	// Own says that the rank had it before a reduction of gradients or another pipeline stage could bring it.
	Own bool `json:"own" cbor:"3,keyasint,omitempty"`
	// Place is where the rank first saw it in that step.
	Place NonfinitePlace `json:"place" cbor:"4,keyasint,omitempty"`
	// Pass counts the step's backward passes that had ended by then.
	Pass int `json:"pass" cbor:"5,keyasint,omitempty"`
	// Tensors counts the parameters that had it.
	Tensors int `json:"tensors" cbor:"6,keyasint,omitempty"`
	// Whole says that the rank has the whole model, and reduces its gradients with all other ranks.
	Whole bool `json:"whole" cbor:"7,keyasint,omitempty"`
	// Skipped counts the steps in a row that loss scaling had skipped, to no avail.
	Skipped int `json:"skipped" cbor:"8,keyasint,omitempty"`
	// Seconds is the time since the probe found it.
	Seconds float32 `json:"seconds" cbor:"9,keyasint,omitempty"`
}

// NonfinitePlace is a point in a forward and backward pass.
type NonfinitePlace string

// The places, in the order in which a pass reaches them.
const (
	// InInput is the input of the first tensor-parallel layer.
	InInput NonfinitePlace = "input"
	// InOutput is the output of a pipeline stage.
	InOutput NonfinitePlace = "output"
	InLoss   NonfinitePlace = "loss"
	// InReceived is an activation or a gradient that another pipeline stage sent.
	InReceived NonfinitePlace = "received"
	// InGradient is a parameter's gradient.
	InGradient NonfinitePlace = ""
)
