package spec

import (
	"regexp"
	"time"
)

// NodeState says whether a node takes new runs.
type NodeState string

// The states of a node.
const (
	NodeReady   NodeState = "ready"
	NodeDrained NodeState = "drained"
	NodeLost    NodeState = "lost"
)

// Node is a machine with a worker on it.
type Node struct {
	Name      string            `json:"name"`
	State     NodeState         `json:"state" enum:"ready,drained,lost"`
	Reason    string            `json:"reason,omitempty" doc:"Why the node is drained or lost."`
	Connected bool              `json:"connected" doc:"Whether its worker is in touch. A node is lost only after a time out of touch."`
	Device    DeviceKind        `json:"device" enum:"cuda,cpu,rocm,ascend" doc:"What its slots are."`
	Slots     int               `json:"slots"`
	Free      int               `json:"free"`
	Offered   Resources         `json:"offered,omitzero" doc:"Its cores and memory. Absent if its worker is too old to say."`
	Taken     Resources         `json:"taken,omitzero" doc:"The cores and memory that are set aside for its runs."`
	Runs      []NodeRun         `json:"runs" doc:"The runs that hold its slots, cores or memory."`
	Labels    map[string]string `json:"labels"`
	Devices   []Device          `json:"devices" doc:"Its GPUs, in slot order."`
	Health    []Finding         `json:"health" doc:"What its worker found wrong."`
	Withheld  []int             `json:"withheld,omitempty" doc:"The slots that take no new run, for a fault or for another program's process."`
	Faults    []Finding         `json:"faults,omitempty" doc:"The findings that withhold its GPUs, or whose drain the breaker has put off."`
	Findings  []Finding         `json:"findings,omitempty" doc:"What is wrong with it now: health, faults and diagnosed, with none twice, and without the events from before it was resumed."`
	Test      *NodeTest         `json:"test,omitempty" doc:"Set while it takes no new run because a verdict has made it a suspect."`
	HeldBytes int64             `json:"held_bytes,omitempty" doc:"The size of the files that it holds for runs, because they could not be uploaded."`
	Address   string            `json:"address" doc:"Where other nodes reach it."`
	Version   string            `json:"version" doc:"Its worker's version."`
	Deleted   bool              `json:"deleted,omitempty" doc:"Set in the last frame of a node that has been removed."`
	LastSeen  time.Time         `json:"last_seen"`

	DrainReason string      `json:"drain_reason,omitempty" doc:"Why it is drained. A lost node that has this stays drained when it returns."`
	DrainDue    bool        `json:"drain_due,omitempty" doc:"Set while only the breaker keeps it in service."`
	Diagnosed   *Finding    `json:"diagnosed,omitempty" doc:"What a diagnosis found wrong with it, until it is resumed or passes one that is as thorough."`
	Resumed     *NodeResume `json:"resumed,omitempty" doc:"The last time that it was resumed."`
}

// NodeResume is an operator's word that a node may take runs again.
type NodeResume struct {
	At     time.Time `json:"at"`
	User   string    `json:"user"`
	Events []Finding `json:"events,omitempty" doc:"The events from before it, such as Xids, that health still lists."`
}

// NodeRun is one run's hold on a node.
type NodeRun struct {
	Run   string    `json:"run"`
	Slots []int     `json:"slots" doc:"Empty for a run on the CPUs of a GPU node."`
	Taken Resources `json:"taken,omitzero"`
}

// Device is one GPU, or another accelerator.
type Device struct {
	Index       int    `json:"index" doc:"Its number on the node, in PCI bus order."`
	Name        string `json:"name"`
	UUID        string `json:"uuid"`
	BusID       string `json:"bus_id"`
	MemoryBytes int64  `json:"memory_bytes"`
	Address     string `json:"address,omitempty" doc:"An Ascend device's own IP address."`
}

// Finding is something wrong with a node, and its repair.
type Finding struct {
	Code     string     `json:"code"`
	Detail   string     `json:"detail"`
	Advice   string     `json:"advice"`
	Slot     *int       `json:"slot,omitempty" doc:"The slot of the GPU that it is about."`
	BusID    string     `json:"bus_id,omitempty" doc:"The PCI address of the GPU that it is about. With no slot, that is a GPU which the driver does not list."`
	Severity Severity   `json:"severity,omitempty" enum:"fatal,degraded,nonfatal" doc:"What the driver says of it, where one code can mean several things."`
	At       *time.Time `json:"at,omitempty" doc:"Set for an event, such as an Xid, which is listed for an hour."`
}

// Severity is how bad a driver says that an error is.
type Severity string

// The severities.
const (
	SeverityFatal    Severity = "fatal"
	SeverityDegraded Severity = "degraded" // work goes on, and a repair is due after it
	SeverityNonfatal Severity = "nonfatal"
)

// Repeats reports whether two findings differ at most in their time.
func (f Finding) Repeats(other Finding) bool { return f.Code == other.Code && f.Detail == other.Detail }

// Same reports whether two findings are one.
func (f Finding) Same(other Finding) bool {
	return f.Repeats(other) && (f.At == nil) == (other.At == nil) && (f.At == nil || f.At.Equal(*other.At))
}

// The codes of findings that are not also causes. An Xid's is xid-N, and an SXid's sxid-N.
const (
	FindingBreaker      = "breaker"
	FindingCheckScript  = "check-script"
	FindingDiskFull     = "disk-full"
	FindingECCContained = "gpu-ecc-contained"
	FindingGPUMIG       = "gpu-mig"
	FindingGPUMissing   = "gpu-missing"
	FindingGPURecovery  = "gpu-recovery"
	FindingGPUSlowdown  = "gpu-slowdown"
	FindingNVLinkDown   = "nvlink-down"
	FindingNVLinkErrors = "nvlink-errors"
	FindingNVMLHung     = "nvml-hung"
	FindingPCIeNarrow   = "pcie-narrow"
	FindingPortDown     = "port-down"
	FindingPortErrors   = "port-errors"
	FindingPortSlow     = "port-slow"
	FindingRemapFailed  = "gpu-remap-failed"
	FindingRemapPending = "gpu-remap-pending"
	FindingUnreadable   = "unreadable"
)

// FindingForeignProcess is the code of a GPU that is not offered because another program uses it.
const FindingForeignProcess = "foreign-process"

// NodeList is one page of nodes, by name.
type NodeList struct {
	Nodes  []Node `json:"nodes"`
	Next   string `json:"next" doc:"The cursor parameter of the next page; empty on the last."`
	Cursor string `json:"cursor" doc:"Where the cluster's stream takes over from this answer."`
}

var nodeName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// NodeNameRule describes what [ValidNodeName] accepts.
const NodeNameRule = "letters, digits, dots, dashes and underscores, starting with a letter or digit"

// ValidNodeName reports whether name can be a node's.
func ValidNodeName(name string) bool { return len(name) <= 253 && nodeName.MatchString(name) }
