package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ringside/client"
)

// list is a command that prints what fetch returns, as JSON or as a table.
func list[T any](a *app, short string, fetch func(*client.Client, context.Context) (T, error), write func(table, T)) *cobra.Command {
	return a.clientCommand(a.withJSON(&cobra.Command{Use: "ls", Short: short, Args: takes()}), func(cmd *cobra.Command, c *client.Client, _ []string) error {
		value, err := fetch(c, cmd.Context())
		if err != nil {
			return err
		}
		return printAs(a, value, write)
	})
}

// printWarning shows the warning in a server's answer, if it has one.
func (a *app) printWarning(warning string) {
	if warning != "" {
		fmt.Fprintln(a.stderr, warning)
	}
}

// removing is a command that deletes each of its arguments.
func (a *app) removing(use, short, needs string, remove func(*client.Client, context.Context, string) error) *cobra.Command {
	return a.clientCommand(&cobra.Command{Use: use, Short: short, Args: atLeast(needs)}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		for _, arg := range args {
			if err := remove(c, cmd.Context(), arg); err != nil {
				return err
			}
		}
		return nil
	})
}

// clientCommand gives a command the --server flag, and runs it with a client of that server.
func (a *app) clientCommand(command *cobra.Command, run func(cmd *cobra.Command, c *client.Client, args []string) error) *cobra.Command {
	command.Flags().StringVar(&a.server, "server", "", serverUsage)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		c, _, err := a.connect(adminTokenFile)
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd, c, args)
	}
	return command
}

// withJSON gives a command the --json flag.
func (a *app) withJSON(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&a.json, "json", false, "print one JSON value")
	return command
}

// takes is cobra.ExactArgs, with an error that says what is missing.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s needs %s", cmd.Name(), names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("%s does not take %q", cmd.Name(), args[len(names)])
		}
		return nil
	}
}

// atLeast is [takes] for a command that also takes more.
func atLeast(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return takes(names...)(cmd, args[:min(len(args), len(names))])
	}
}

// runsOrGroup is for a command that takes either runs' ids or --group, which is parsed into id.
func runsOrGroup(id *string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case !cmd.Flags().Changed("group"):
			return atLeast("a run's id, or --group")(cmd, args)
		case *id == "":
			return errors.New("--group needs a group's id")
		case len(args) > 0:
			return fmt.Errorf("%s takes runs or --group, not both", cmd.Name())
		}
		return nil
	}
}

// group is a command that only holds subcommands. Running it without one is a usage error.
func group(name, short string) *cobra.Command {
	return &cobra.Command{Use: name, Short: short, Run: func(*cobra.Command, []string) {}, Args: func(cmd *cobra.Command, _ []string) error {
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		return fmt.Errorf("%s needs one of: %s", name, strings.Join(names, ", "))
	}}
}
