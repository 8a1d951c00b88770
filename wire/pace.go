package wire

// Pace is how a rank has spent its latest steps. Times are in seconds.
type Pace struct {
	// Role is equal on ranks that do the same work, and differs between pipeline stages.
	Role string `json:"role" cbor:"1,keyasint,omitempty"`
	// Steps is how many the five times after it are medians of.
	Steps    int     `json:"steps" cbor:"2,keyasint"`
	StepTime float32 `json:"step_time" cbor:"3,keyasint"`
	CommWait float32 `json:"comm_wait" cbor:"4,keyasint,omitempty"`
	DataWait float32 `json:"data_wait" cbor:"5,keyasint,omitempty"`
	// Between is its work from a step's end to the next one's first batch or forward pass, such as logging.
	Between float32 `json:"between" cbor:"6,keyasint,omitempty"`
	// RunDelay is how long it was ready to work but had no CPU.
	RunDelay float32 `json:"run_delay" cbor:"7,keyasint,omitempty"`
	// DataPercent is the share of those steps' time that it waited for data. It is 0 until there is a Short.
	DataPercent uint8 `json:"data_percent" cbor:"8,keyasint,omitempty"`

	// Short, Medium and Long are its work over three windows of the latest steps, each nil until it is full.
	// Work is the step less CommWait. Only Long counts RunDelay as work.
	Short  *Spread `json:"short" cbor:"9,keyasint,omitempty"`
	Medium *Spread `json:"medium" cbor:"10,keyasint,omitempty"`
	Long   *Spread `json:"long" cbor:"11,keyasint,omitempty"`
	// First is there only on a rank with a Role, since a pipeline stage may have no peer to be compared with.
	First *FirstSteps `json:"first" cbor:"12,keyasint,omitempty"`
}

// FirstSteps is how a rank spent its first steps. The times are medians.
type FirstSteps struct {
	_        struct{} `cbor:",toarray"`
	Work     Spread   `json:"work"`
	StepTime float32  `json:"step_time"`
	DataWait float32  `json:"data_wait"`
	Between  float32  `json:"between"`
}

// Spread is a rank's work in each of some steps. All but a few steps lie between Low and High,
// which are so far apart that those of ranks that are alike overlap.
type Spread struct {
	_      struct{} `cbor:",toarray"`
	Steps  int      `json:"steps"`
	Low    float32  `json:"low"`
	Median float32  `json:"median"`
	High   float32  `json:"high"`
}
