package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ringside/client"
	"ringside/spec"
)

// submission is the flags of a command that starts a run.
type submission struct {
	file                       string // that has the specs; empty if they come from flags alone
	detach                     bool
	hostfile, rankTable, junit string
	overrides                  []spec.Override // in the order of the command line
}

// addKey adds a flag that sets key to its value, as converted if convert is not nil. The spec's parser validates it.
func (s *submission) addKey(flags *pflag.FlagSet, name, short, key, usage string, convert func(string) (string, error)) {
	origin := "--" + name
	if short != "" {
		origin = "-" + short
	}
	flags.VarP(funcFlag{func(value string) error {
		if convert != nil {
			converted, err := convert(value)
			if err != nil {
				return err
			}
			value = converted
		}
		s.overrides = append(s.overrides, spec.Override{Key: key, Value: value, Verbatim: true, Origin: origin})
		return nil
	}}, name, short, usage)
}

// addPair adds a repeatable flag that takes KEY=VALUE.
func (s *submission) addPair(flags *pflag.FlagSet, name, prefix, usage string) {
	flags.Var(funcFlag{func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return errors.New("write it as KEY=VALUE")
		}
		s.overrides = append(s.overrides, spec.Override{Key: prefix + key, Value: value, Verbatim: prefix != "", Origin: "--" + name})
		return nil
	}}, name, usage)
}

// addSignal adds --signal, in the form that sbatch has.
func (s *submission) addSignal(flags *pflag.FlagSet) {
	flags.Var(funcFlag{func(value string) error {
		name, before, hasTime := strings.Cut(value, "@")
		s.overrides = append(s.overrides, spec.Override{Key: "signal.name", Value: name, Verbatim: true, Origin: "--signal"})
		if !hasTime {
			return nil
		}
		if _, err := strconv.Atoi(before); err == nil {
			before += "s"
		}
		s.overrides = append(s.overrides, spec.Override{Key: "signal.before", Value: before, Verbatim: true, Origin: "--signal"})
		return nil
	}}, "signal", "send the ranks a signal before the timeout or a preemption: `NAME[@BEFORE]`, as in USR1@2m or USR1@120")
}

// addList adds a repeatable flag that sets key to a list. Each use sets the whole list so far.
func (s *submission) addList(flags *pflag.FlagSet, name, key, usage string) {
	var entries []string
	flags.Var(funcFlag{func(value string) error {
		entries = append(entries, value)
		s.overrides = append(s.overrides, spec.Override{Key: key, Args: entries, Origin: "--" + name})
		return nil
	}}, name, usage)
}

// submitting gives a command the flags that all commands that start a run share.
func (a *app) submitting(command *cobra.Command, s *submission, run func(*cobra.Command, *client.Client, []string) error) *cobra.Command {
	flags := command.Flags()
	flags.SortFlags = false
	s.addKey(flags, "nodes", "", "nodes", "run on `N` nodes", nil)
	s.addKey(flags, "ranks-per-node", "", "ranks_per_node", "run `N` ranks on each node", nil)
	s.addKey(flags, "cpus", "", "cpus", "set `N` cores aside for each rank", nil)
	s.addKey(flags, "memory", "", "memory", "set a `SIZE` of memory aside for each rank, such as 16G, and allow no more", nil)
	s.addKey(flags, "name", "", "name", "the run's `NAME`", nil)
	s.addList(flags, "tag", "tags", "give the run a `TAG`, in place of a file's; may be repeated")
	s.addKey(flags, "notes", "", "notes", "the run's notes, free `TEXT`", nil)
	s.addPair(flags, "env", "env.", "set a variable, `K=V`, for the ranks; may be repeated")
	s.addPair(flags, "set", "", "set any `KEY=VALUE` of the spec, such as train.steps=100; may be repeated")
	flags.StringVar(&s.hostfile, "hostfile", "", "run on the hosts of this `FILE`, with their slots")
	flags.StringVar(&s.junit, "junit", "", "write a JUnit report to `FILE`")
	flags.BoolVar(&s.detach, "detach", false, "print the id of the run or the group, and return")
	return a.clientCommand(a.withJSON(command), func(cmd *cobra.Command, c *client.Client, args []string) error {
		overrides, err := s.placed(cmd.Context(), c)
		if err != nil {
			return err
		}
		s.overrides = overrides
		return run(cmd, c, args)
	})
}

// parseFlags makes a spec of a kind from flags alone.
func parseFlags(kind spec.Kind, overrides ...spec.Override) (*spec.Document, error) {
	doc, err := spec.Parse([]byte("kind: "+kind), overrides...)
	return doc, invalidIn("", err)
}
