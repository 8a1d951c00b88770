package runlog

import (
	"cmp"

	"ringside/spec"
)

// Cause is the failure that explains the log's others, or nil. Its world rank and its host take the launcher's report into account.
func (s *Failures) Cause() *Failure {
	first := s.first()
	if first == nil {
		return nil
	}
	cause := *first
	cause.Struck = s.Exits.Signal.strikesAlone()
	if first == s.Exits.Death {
		cause.Rank = s.Exits.Only()
		cause.WorldRank = s.Exits.Only()
		cause.Node = s.Exits.Host
		return &cause
	}
	cause.Vague = first == s.First[vague]
	if cause.Stop || cause.TaskLabel && s.Exits.Torchrun {
		cause.WorldRank = nil
	}
	switch {
	case first == s.First[echo] || cause.Code == spec.CausePeerUnreachable: // it keeps the rank that printed it
	case cause.Stop: // it is every rank's
	case cause.Vague && s.Exits.any():
		cause.WorldRank = s.Exits.Only()
		cause.Node = s.Exits.Host
	case differentHosts(cause.Node, s.Exits.Host):
	case s.Exits.MoreFollowers && !cause.Struck: // the rank in the report may be one that only lost a peer
	case cause.Struck && !cause.tellsOfSignal(): // the report prefers a rank that a signal ended, which need not be the one that printed this
	case cause.WorldRank == nil && !cause.Repeated:
		cause.WorldRank = s.Exits.Only()
	}
	if only := s.Exits.Only(); cause.Node == "" && only != nil && cause.WorldRank != nil && *only == *cause.WorldRank {
		cause.Node = s.Exits.Host
	}
	return &cause
}

// tellsOfSignal reports whether the failure is what a rank that dies of a signal leaves in the log.
func (f *Failure) tellsOfSignal() bool {
	switch f.Code {
	case spec.CauseKilled, spec.CauseHostOOM, spec.CauseShmTooSmall:
		return true
	}
	return f.Advice == nativeCrashAdvice
}

// first picks between what the ranks printed and the death that their launcher reported.
func (s *Failures) first() *Failure {
	printed := s.firstPrinted()
	death := s.Exits.Death
	if death != nil && (printed == nil || s.deathExplains(printed)) {
		return death
	}
	return printed
}

// firstPrinted picks among the weights. When one rank dies the rest fail with resets
// and timeouts, so those count only when nothing else does.
func (s *Failures) firstPrinted() *Failure {
	known := s.First[root]
	own := s.First[crash]
	echoed := s.First[echo]
	// On one rank, an exception often only wraps the line that tells more.
	switch {
	case known != nil && (own == nil || known.Line < own.Line || !differ(known.Rank, own.Rank)):
		return known
	case own != nil && (echoed == nil || own.Line < echoed.Line || differ(own.Rank, echoed.Rank)):
		return own
	}
	return cmp.Or(echoed, s.First[passing], s.First[vague])
}

// deathExplains reports whether a printed failure is only a result of the death that the launcher reported, or says less.
func (s *Failures) deathExplains(printed *Failure) bool {
	exits := &s.Exits
	struck := exits.Signal.strikesAlone()
	switch {
	case printed.Code == spec.CausePeerUnreachable:
		// A launcher reports late, so the order of the lines says little. A rank that did not lose a peer is the one that was lost.
		followersKnown := !exits.MoreFollowers && (!printed.TaskLabel || !exits.Torchrun)
		return struck || exits.Death.Line < printed.Line || followersKnown && exits.First != nil
	case printed == s.First[echo]:
		return exits.Death.Line < printed.Line
	case printed == s.First[passing] || printed == s.First[vague]:
		return exits.Death.Code != spec.CauseExit || printed.Code == spec.CauseKilled
	case printed.MayBeDeadPeer():
		return exits.Signal == sigKill
	}
	// No rank is killed by another's exception.
	return printed.Code == spec.CauseExit && printed == s.First[crash] && exits.Signal == sigKill && !printed.TaskLabel && differ(printed.WorldRank, exits.Only())
}

// MayBeDeadPeer reports whether the failure is the fabric's, which is also how a dead peer looks over RDMA.
func (f *Failure) MayBeDeadPeer() bool {
	return f.Code == spec.CauseIBRetryExceeded || f.Code == spec.CauseRDMAUnreachable
}
