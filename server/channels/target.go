package channels

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"ringside/server/execsession"
	"ringside/spec"
	"ringside/store"
	"ringside/wire"
)

// Target is where a channel leads.
type Target struct {
	execsession.Location
	Kind spec.ChannelKind
	Run  *store.Run
	// Server has the node's connection.
	Server string
}

// describe is for the audit record.
func (t Target) describe() string {
	if t.Beside == nil {
		return t.Node
	}
	return fmt.Sprintf("rank %d on %s", t.Beside.Rank, t.Node)
}

// Find locates one of a run's ranks or nodes, and fails if no channel can reach it now.
func Find(r store.Reader, run *store.Run, rank int, nodeName string, kind spec.ChannelKind) (Target, error) {
	if kinds[kind] == nil {
		return Target{}, spec.InvalidField("kind", "%.40q is not one of %v", kind, slices.Sorted(maps.Keys(kinds)))
	}
	if run.State != spec.Running {
		return Target{}, problem(http.StatusConflict, "run %d is %s, and only a running one can be reached", run.ID, run.State)
	}
	at, err := execsession.Locate(r, run, rank, nodeName)
	if err != nil {
		return Target{}, err
	}
	node, err := r.Node(at.Node)
	if err != nil {
		return Target{}, err
	}
	if node.Revision < wire.RevisionStreams {
		return Target{}, problem(http.StatusConflict, "the worker on %s is too old for terminals and tunnels; upgrade it", node.Name)
	}
	if !node.Connected {
		return Target{}, notConnected(node.Name)
	}
	return Target{Location: at, Kind: kind, Run: run, Server: node.Server}, nil
}

func notConnected(node string) error {
	return problem(http.StatusServiceUnavailable, "%s is not connected just now; try again", node)
}

func problem(status int, format string, args ...any) *spec.Problem {
	return &spec.Problem{Title: http.StatusText(status), Status: status, Detail: fmt.Sprintf(format, args...)}
}
