package supervisor

import (
	"encoding/json"
	"maps"
	"os"
	"slices"

	"ringside/spec"
	"ringside/wire"
	"ringside/worker/proc"
	"ringside/worker/spool"
)

func environment(p Process) map[string]string {
	env := map[string]string{}
	maps.Copy(env, p.Defaults)
	if p.Task == nil && p.Outer == nil {
		maps.Copy(env, proc.ParseEnviron(os.Environ()))
	}
	maps.Copy(env, p.Env)
	return env
}

// isPrivate reports whether only the run's owner may read a variable. A task's all come from srun, and so from the submitter.
func (p Process) isPrivate(name string) bool {
	return p.Task != nil || slices.Contains(p.Private, name)
}

// spoolEnvironment keeps what a rank was given, with the longest values cut until it fits one line.
func (s *supervisor) spoolEnvironment(p Process, env map[string]string) {
	for name, value := range env {
		env[name] = s.mask(value)
	}
	for _, name := range p.Private {
		if _, set := env[name]; set {
			env[name] = spec.PrivateMask
		}
	}
	line, _ := json.Marshal(env) // it holds only strings
	for longest := 64 << 10; len(line) >= wire.MaxEventBytes && longest > 0; longest /= 2 {
		for name, value := range env {
			if len(value) > longest {
				env[name] = value[:longest] + "…"
			}
		}
		line, _ = json.Marshal(env)
	}
	w := spool.NewWriter(spool.Dir(s.dir, p.ID, wire.StreamEnvironment), spool.Limits{Segment: spool.SegmentBytes})
	defer w.Close()
	_ = w.Append(append(line, '\n')) // on a full disk the run goes on without it
}
