package spec

// Origin is the kind of thing that a cause points at.
type Origin string

// The origins.
const (
	// OriginNode is one machine's hardware, driver or setup. Other nodes may do better.
	OriginNode Origin = "node"
	// OriginNetwork is what lies between nodes.
	OriginNetwork Origin = "network"
	// OriginProgram is the run's code, inputs, settings or libraries. It would fail on other nodes too.
	OriginProgram Origin = "program"
	// OriginNone says that the evidence does not tell.
	OriginNone Origin = "none"
)

// originOf is what a code points at, unless a cause's own evidence says otherwise.
func originOf(code string) Origin {
	switch code {
	case CauseBadNode, CauseDriverMismatch, CauseFabricManagerDown, CauseGPUDirectBlocked, CauseGPUECC, CauseGPUFellOffBus, CauseGPUNVLink,
		CauseIMEXDown, CauseNodeFault, CauseNodeLost:
		return OriginNode
	case CauseBadLink, CauseIBRetryExceeded, CauseRDMAUnreachable, CauseSocketFallback:
		return OriginNetwork
	case CauseBadInput, CauseBadSocketIfname, CauseCollectiveMismatch, CauseCUDAIllegalAccess, CauseCUDAOOM, CauseDeviceAssert, CauseDuplicateGPU,
		CauseHostOOM, CauseInputBound, CauseLibraryMismatch, CauseMissingLibrary, CauseMissingModule, CauseMissingPath, CauseNCCLMismatch,
		CauseNonfiniteGradient, CauseNonfiniteLoss, CauseSeparateCopies, CauseUnusedParameters,
		CauseImageDenied, CauseImageMismatch, CauseImageNotFound, CauseImageUnusable:
		return OriginProgram
	}
	return OriginNone
}

// Origin is what the cause points at: its PointsAt if that is set, and otherwise what its code does.
func (c *Cause) Origin() Origin {
	switch c.PointsAt {
	case OriginNode, OriginNetwork, OriginProgram, OriginNone:
		return c.PointsAt
	}
	return originOf(c.Code)
}

// WithOrigin is a copy of the cause with its PointsAt filled in, as users get it. It is nil for nil.
func (c *Cause) WithOrigin() *Cause {
	if c == nil {
		return nil
	}
	filled := *c
	filled.PointsAt = c.Origin()
	return &filled
}

// WithOrigins is [Cause.WithOrigin] for a list. The result is never nil.
func WithOrigins(causes []Cause) []Cause {
	filled := make([]Cause, len(causes))
	for i := range causes {
		filled[i] = *causes[i].WithOrigin()
	}
	return filled
}
