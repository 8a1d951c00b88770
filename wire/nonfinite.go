package wire

// Nonfinite is the first gradient of a rank that was a NaN or an infinity, leaving out routine fp16 overflows.
type Nonfinite struct {
	Step int64 `json:"step" cbor:"1,keyasint"`
	// Tensor is the name of its parameter.
	Tensor string `json:"tensor" cbor:"2,keyasint,omitempty"`
	// Own says that the rank had it before any reduction could bring it.
	Own bool `json:"own" cbor:"3,keyasint,omitempty"`
}
