package spec

import "math"

// Sweep is a benchmark's table: one row for each message size. What its source
// does not say is null.
type Sweep struct {
	Index      int           `json:"index" doc:"The sweep's place in its attempt, from 0."`
	Attempt    int           `json:"attempt,omitempty"`
	Collective *string       `json:"collective"`
	Ranks      *int          `json:"ranks"`
	Copies     int           `json:"copies,omitempty" doc:"How many copies of the benchmark ran side by side, each alone, as nccl-tests does when built without MPI. Absent for one."`
	Transport  *string       `json:"transport" doc:"What moved the bytes: nccl, rccl, hccl, or cpu for the host transport."`
	Library    *string       `json:"library" doc:"The version of NCCL."`
	Network    *string       `json:"network" doc:"The network that the transport chose."`
	GPUDirect  *bool         `json:"gpudirect" doc:"Whether GPUDirect RDMA was in use."`
	Devices    []SweepDevice `json:"devices,omitempty"`
	AvgBusBW   *Float        `json:"avg_busbw" doc:"The mean of every bus bandwidth in the table, in GB/s."`
	Rows       []SweepRow    `json:"rows"`
}

// The transports of a sweep.
const (
	TransportNCCL = "nccl"
	TransportHCCL = "hccl"
	TransportHost = "cpu"
)

// SweepDevice says where one rank of a sweep ran.
type SweepDevice struct {
	Rank   int    `json:"rank"`
	Node   string `json:"node"`
	PID    int    `json:"pid"`
	Device int    `json:"device"`
	BusID  string `json:"bus_id,omitempty"`
	Name   string `json:"name"`
}

// SweepRow is one message size.
type SweepRow struct {
	Sweep      int          `json:"sweep" doc:"The index of the row's sweep."`
	Attempt    int          `json:"attempt,omitempty"`
	Size       int64        `json:"size" doc:"Bytes."`
	Count      int64        `json:"count" doc:"Elements, or 0 if the table does not say."`
	Type       *string      `json:"type"`
	RedOp      *string      `json:"redop"`
	Root       *int         `json:"root"`
	OutOfPlace *Measurement `json:"out_of_place"`
	InPlace    *Measurement `json:"in_place"`
}

// Measurement is half of a row.
type Measurement struct {
	TimeUS      Float   `json:"time_us" doc:"Microseconds for one operation."`
	AlgBW       Float   `json:"algbw" doc:"GB/s."`
	BusBW       Float   `json:"busbw" doc:"GB/s. NaN where the table gives none, as in hccl_test's."`
	Wrong       *int64  `json:"wrong" doc:"Wrong elements over all ranks; null when not checked. hccl_test does not count them, so a row that it failed has 1."`
	RankTimesUS []Float `json:"rank_times_us,omitempty" doc:"Each rank's own time, in rank order."`
}

// HasBusBW reports whether the table gave a bus bandwidth.
func (m *Measurement) HasBusBW() bool { return !math.IsNaN(float64(m.BusBW)) }

// Measurements lists the halves that the row has.
func (r SweepRow) Measurements() []*Measurement {
	var halves []*Measurement
	for _, m := range []*Measurement{r.OutOfPlace, r.InPlace} {
		if m != nil {
			halves = append(halves, m)
		}
	}
	return halves
}

// MeanBusBW is nccl-tests' "Avg bus bandwidth" of the rows, or nil if none has a bus bandwidth.
func (s Sweep) MeanBusBW() *Float {
	var sum, cells Float
	for _, row := range s.Rows {
		for _, m := range row.Measurements() {
			if m.HasBusBW() {
				sum += m.BusBW
				cells++
			}
		}
	}
	if cells == 0 {
		return nil
	}
	return new(sum / cells)
}

// SweepList is the answer of the sweeps route.
type SweepList struct {
	Sweeps []Sweep `json:"sweeps"`
	Cursor string  `json:"cursor" doc:"Where the run's stream takes over from this answer."`
}

// Usual is the median bus bandwidth of one row in earlier runs that passed with the same shape.
type Usual struct {
	Sweep int     `json:"sweep"`
	Size  int64   `json:"size"`
	Type  *string `json:"type"`
	RedOp *string `json:"redop"`
	BusBW Float   `json:"busbw" doc:"GB/s, in place."`
}

// Baseline is what a baseline expectation compares a run with, at every size.
type Baseline struct {
	Rows []Usual `json:"rows"`
}
