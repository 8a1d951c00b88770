package wire

// Pace is how a rank has spent its latest steps. Times are medians, in seconds.
type Pace struct {
	// Role is equal on ranks that do the same work, and differs between pipeline stages.
	Role     string  `json:"role" cbor:"1,keyasint,omitempty"`
	Steps    int     `json:"steps" cbor:"2,keyasint"`
	StepTime float32 `json:"step_time" cbor:"3,keyasint"`
	CommWait float32 `json:"comm_wait" cbor:"4,keyasint,omitempty"`
	DataWait float32 `json:"data_wait" cbor:"5,keyasint,omitempty"`
}
