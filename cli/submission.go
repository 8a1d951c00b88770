package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ringside/client"
	"ringside/spec"
)

// submission is the flags of a command that starts a run.
type submission struct {
	detach                     bool
	hostfile, rankTable, junit string
	overrides                  []spec.Override // in the order of the command line
}

// keyFlag is a flag that sets a key of the spec. The spec's parser validates its value.
type keyFlag struct {
	set func(value string) error
}

func (keyFlag) String() string { return "" }

func (keyFlag) Type() string { return "string" }

func (f keyFlag) Set(value string) error { return f.set(value) }

// addKey adds a flag that sets key to its value, as converted if convert is not nil.
func (s *submission) addKey(flags *pflag.FlagSet, name, short, key, usage string, convert func(string) (string, error)) {
	origin := "--" + name
	if short != "" {
		origin = "-" + short
	}
	flags.VarP(keyFlag{func(value string) error {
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
	flags.Var(keyFlag{func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return errors.New("write it as KEY=VALUE")
		}
		s.overrides = append(s.overrides, spec.Override{Key: prefix + key, Value: value, Verbatim: prefix != "", Origin: "--" + name})
		return nil
	}}, name, usage)
}

// submitting gives a command the flags that all commands that start a run share.
func (a *app) submitting(command *cobra.Command, s *submission, run func(*cobra.Command, *client.Client, []string) error) *cobra.Command {
	flags := command.Flags()
	flags.SortFlags = false
	s.addKey(flags, "nodes", "", "nodes", "run on `N` nodes", nil)
	s.addKey(flags, "ranks-per-node", "", "ranks_per_node", "run `N` ranks on each node", nil)
	s.addKey(flags, "name", "", "name", "the run's `NAME`", nil)
	s.addPair(flags, "env", "env.", "set a variable, `K=V`, for the ranks; may be repeated")
	s.addPair(flags, "set", "", "set any `KEY=VALUE` of the spec, such as train.steps=100; may be repeated")
	flags.StringVar(&s.hostfile, "hostfile", "", "run on the hosts of this `FILE`, with their slots")
	flags.StringVar(&s.junit, "junit", "", "write a JUnit report to `FILE`")
	flags.BoolVar(&s.detach, "detach", false, "print the run's id and return")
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
