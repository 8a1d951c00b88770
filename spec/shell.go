package spec

import (
	"cmp"
	"time"
)

// The kinds of channel that carry an interactive session.
const (
	ChannelExec  ChannelKind = "exec"
	ChannelShell ChannelKind = "shell"
)

// DefaultClientTimeout is long enough for a server's restart or a change of network.
const DefaultClientTimeout = Duration(2 * time.Minute)

const (
	minClientTimeout = Duration(time.Second)
	maxClientTimeout = Duration(12 * time.Hour)
)

// Shell makes a command's first process interactive.
type Shell struct {
	ClientTimeout Duration `json:"client_timeout,omitempty" doc:"Cancels the run, queued or not, when it has had no client for this long: from 1s to 12h. Default: 2m."`
}

// fillShellDefaults picks a launch under which the shell is the only process.
func (s *Spec) fillShellDefaults() {
	if s.Shell == nil {
		return
	}
	s.Shell.ClientTimeout = cmp.Or(s.Shell.ClientTimeout, DefaultClientTimeout)
	if s.Nodes > 1 {
		s.Launch = cmp.Or(s.Launch, LaunchLeader)
	}
	s.Launch = cmp.Or(s.Launch, LaunchPerNode)
}

func (s *Spec) validateShell(p *problems) {
	if s.Shell == nil {
		return
	}
	if timeout := s.Shell.ClientTimeout; timeout < minClientTimeout || timeout > maxClientTimeout {
		p.add("shell.client_timeout", "is %v; use from %v to %v", timeout, minClientTimeout, maxClientTimeout)
	}
	const (
		once  = "which is never started again"
		idles = "which waits for its user"
		alone = "which is one run with one client"
	)
	for _, key := range []struct {
		name  string
		given bool
		why   string
	}{
		{"max_restarts", s.MaxRestarts > 0, once},
		{"requeue", s.Requeue, once},
		{"preemptible", s.Preemptible, once},
		{"on_straggler", s.OnStraggler == StragglerReplace, once},
		{"stall_timeout", s.StallTimeout > 0, idles},
		{"hang_timeout", s.HangTimeout > 0, idles},
		{"expect", len(s.Expect) > 0, "whose output is not stored"},
		{"after", len(s.After) > 0, alone},
		{"matrix", s.Matrix != nil, alone},
		{"slurm", s.Slurm != nil, "which is no batch job"},
	} {
		if key.given {
			p.add(key.name, "does not apply to a shell, %s; remove it", key.why)
		}
	}
}
