package spec

// Cause says why a run failed, where, and what to do about it.
type Cause struct {
	Code      string `json:"code"`
	Rank      *int   `json:"rank" doc:"The number of the process that Ringside started. Null when nothing singles one out."`
	WorldRank *int   `json:"world_rank" doc:"The rank in the training job. Under a launcher, one process has many. Null when nothing singles one out."`
	Node      string `json:"node,omitempty"`
	Attempt   int    `json:"attempt,omitempty" doc:"The attempt in which it was seen."`
	Step      *int64 `json:"step,omitempty"`
	Tensor    string `json:"tensor,omitempty"`
	Line      int    `json:"line,omitempty" doc:"The line of the log that the evidence is, from 1."`
	Probe     bool   `json:"probe,omitempty" doc:"Whether the evidence comes from inside the ranks, and not from their output."`
	PointsAt  Origin `json:"points_at,omitempty" enum:"node,network,program,none" doc:"The kind of thing that is at fault, or none if the evidence does not tell."`
	Evidence  string `json:"evidence" doc:"What was seen."`
	Advice    string `json:"advice" doc:"What to do next."`
}

// Error lets a cause travel as an error from where it is found to where it is reported.
func (c *Cause) Error() string { return c.Code + ": " + c.Evidence }

// The codes of causes.
const (
	CauseBadInput            = "bad-input"
	CauseBadLink             = "bad-link"
	CauseBadNode             = "bad-node"
	CauseBadSocketIfname     = "bad-socket-ifname"
	CauseCheckFailed         = "check-failed"
	CauseCollectiveMismatch  = "collective-mismatch"
	CauseCollectiveTimeout   = "collective-timeout"
	CauseCUDAIllegalAccess   = "cuda-illegal-access"
	CauseCUDAOOM             = "cuda-oom"
	CauseDeviceAssert        = "device-assert"
	CauseDiskFull            = "disk-full"
	CauseDriverMismatch      = "driver-mismatch"
	CauseDuplicateGPU        = "duplicate-gpu"
	CauseExit                = "exit"
	CauseFabricManagerDown   = "fabric-manager-down"
	CauseGPUDirectBlocked    = "gpudirect-blocked"
	CauseGPUECC              = "gpu-ecc"
	CauseGPUFellOffBus       = "gpu-fell-off-bus"
	CauseGPUNVLink           = "gpu-nvlink"
	CauseHang                = "hang"
	CauseHeldOnNode          = "held-on-node"
	CauseHostOOM             = "host-oom"
	CauseIBRetryExceeded     = "ib-retry-exceeded"
	CauseImageDenied         = "image-denied"
	CauseImageMismatch       = "image-mismatch"
	CauseImageNotFound       = "image-not-found"
	CauseImageUnusable       = "image-unusable"
	CauseIMEXDown            = "imex-down"
	CauseInputBound          = "input-bound"
	CauseInvalidDevice       = "invalid-device"
	CauseKilled              = "killed"
	CauseLibraryMismatch     = "library-mismatch"
	CauseMissingLibrary      = "missing-library"
	CauseMissingModule       = "missing-module"
	CauseMissingPath         = "missing-path"
	CauseNCCLMismatch        = "nccl-mismatch"
	CauseNodeFault           = "node-fault"
	CauseNodeLost            = "node-lost"
	CauseNonfiniteGradient   = "nonfinite-gradient"
	CauseNonfiniteLoss       = "nonfinite-loss"
	CauseOldWorker           = "old-worker"
	CausePartialFiles        = "partial-files"
	CausePeerUnreachable     = "peer-unreachable"
	CausePortInUse           = "port-in-use"
	CauseProbeOff            = "probe-off"
	CauseProbeSeriesDropped  = "probe-series-dropped"
	CauseRDMAMemlock         = "rdma-memlock"
	CauseRDMAUnreachable     = "rdma-unreachable"
	CauseRegistryUnreachable = "registry-unreachable"
	CauseReplicaDivergence   = "replica-divergence"
	CauseSeparateCopies      = "separate-copies"
	CauseSeriesDropped       = "series-dropped"
	CauseShmTooSmall         = "shm-too-small"
	CauseSignalUnhandled     = "signal-unhandled"
	CauseSocketFallback      = "socket-fallback"
	CauseStalled             = "stalled"
	CauseStraggler           = "straggler"
	CauseTimeLimit           = "time-limit"
	CauseUndecided           = "undecided"
	CauseUnusedParameters    = "unused-parameters"
	CauseWrongResult         = "wrong-result"
)

// Nonfinite reports whether the cause is a NaN or an infinity in training.
func (c *Cause) Nonfinite() bool {
	return c.Code == CauseNonfiniteLoss || c.Code == CauseNonfiniteGradient
}

// Hangs reports whether the cause is ranks that wait for a collective which does not finish.
func (c *Cause) Hangs() bool { return c.Code == CauseHang || c.Code == CauseCollectiveMismatch }

// SameCulprit reports whether two causes have one code, and name the same world rank or none.
func (c *Cause) SameCulprit(other *Cause) bool {
	if c.WorldRank == nil || other.WorldRank == nil {
		return c.Code == other.Code && c.WorldRank == other.WorldRank
	}
	return c.Code == other.Code && *c.WorldRank == *other.WorldRank
}
