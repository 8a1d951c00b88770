package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) limitCommand() *cobra.Command {
	command := group("limit", "Cap members' priority, time limit and grace")
	command.AddCommand(a.limitSetCommand(), list(a, "List the default limit, and users' own", (*client.Client).Limits, writeLimits), a.limitRemoveCommand())
	return command
}

// limitTarget is whose limit a command is about.
type limitTarget struct {
	isDefault bool
	user      string
}

// takeFrom makes a command take USER or --default.
func (l *limitTarget) takeFrom(command *cobra.Command) {
	command.Flags().BoolVar(&l.isDefault, "default", false, "the limit of all members, in place of a user's own")
	command.Args = func(cmd *cobra.Command, args []string) error {
		if l.isDefault {
			return takes()(cmd, args)
		}
		if err := takes("a user, or --default")(cmd, args); err != nil {
			return err
		}
		l.user = strings.TrimSpace(args[0])
		if l.user == "" {
			return errors.New("the user's name is empty; give one, or --default")
		}
		return nil
	}
}

func (l *limitTarget) read(ctx context.Context, c *client.Client) (spec.Limit, error) {
	list, err := c.Limits(ctx)
	if err != nil || l.isDefault {
		return list.Default, err
	}
	i := slices.IndexFunc(list.Users, func(own spec.UserLimit) bool { return own.User == l.user })
	if i < 0 {
		return spec.Limit{}, nil
	}
	return list.Users[i].Limit, nil
}

func (l *limitTarget) set(ctx context.Context, c *client.Client, limit spec.Limit) error {
	switch {
	case limit == spec.Limit{}:
		return l.remove(ctx, c)
	case l.isDefault:
		return c.SetDefaultLimit(ctx, limit)
	}
	return c.SetLimit(ctx, l.user, limit)
}

func (l *limitTarget) remove(ctx context.Context, c *client.Client) error {
	if l.isDefault {
		return c.DeleteDefaultLimit(ctx)
	}
	return c.DeleteLimit(ctx, l.user)
}

// capFlag sets one field of a limit, or with none removes it.
func capFlag[T any](field **T, parse func(string) (*T, error)) funcFlag {
	return funcFlag{func(text string) (err error) {
		*field = nil
		if text != noValue {
			*field, err = parse(text)
		}
		return err
	}}
}

func (a *app) limitSetCommand() *cobra.Command {
	var target limitTarget
	var given spec.Limit
	command := a.clientCommand(&cobra.Command{
		Use:   "set USER|--default",
		Short: "Cap what a member's runs may ask for",
		Long: "Cap what a member's runs may ask for. A user's own limit overrides the default, field by field.\n\n" +
			"A flag that is left out keeps its cap, and none removes it. Admins, and runs that were already submitted, are not capped.",
		Example: "  ringside limit set --default --max-priority 10 --max-timeout 3d --max-grace 5m\n  ringside limit set alice --max-timeout 14d",
	}, func(cmd *cobra.Command, c *client.Client, _ []string) error {
		if !anyChanged(cmd, "max-priority", "max-timeout", "max-grace") {
			return usageErrorf("limit set needs one of --max-priority, --max-timeout or --max-grace")
		}
		limit, err := target.read(cmd.Context(), c)
		if err != nil {
			return err
		}
		if anyChanged(cmd, "max-priority") {
			limit.MaxPriority = given.MaxPriority
		}
		if anyChanged(cmd, "max-timeout") {
			limit.MaxTimeout = given.MaxTimeout
		}
		if anyChanged(cmd, "max-grace") {
			limit.MaxGrace = given.MaxGrace
		}
		if err := target.set(cmd.Context(), c, limit); err != nil || target.isDefault {
			return err
		}
		return a.printLimitWarning(cmd.Context(), c, target.user)
	})
	target.takeFrom(command)
	command.Flags().Var(capFlag(&given.MaxPriority, parsePriority), "max-priority", "the highest priority, `N`")
	command.Flags().Var(capFlag(&given.MaxTimeout, parseDuration), "max-timeout", "the longest timeout, a `DURATION`; a run that states none gets it")
	command.Flags().Var(capFlag(&given.MaxGrace, parseDuration), "max-grace", "the longest grace, a `DURATION`")
	return command
}

func (a *app) printLimitWarning(ctx context.Context, c *client.Client, user string) error {
	list, err := c.Limits(ctx)
	if err != nil {
		return err
	}
	for _, own := range list.Users {
		if own.User == user {
			a.printWarning(own.Warning)
		}
	}
	return nil
}

func (a *app) limitRemoveCommand() *cobra.Command {
	var target limitTarget
	command := a.clientCommand(&cobra.Command{Use: "rm USER|--default", Short: "Remove a user's own limit, or the default"},
		func(cmd *cobra.Command, c *client.Client, _ []string) error { return target.remove(cmd.Context(), c) })
	target.takeFrom(command)
	return command
}

// writeLimits shows what applies to each user, so a field that is not their own has the default's value.
func writeLimits(t table, list spec.LimitList) {
	all := list.Default
	t.row("USER", "MAX PRIORITY", "MAX TIMEOUT", "MAX GRACE")
	t.row("(default)", describeCap(all.MaxPriority, nil), describeCap(all.MaxTimeout, nil), describeCap(all.MaxGrace, nil))
	for _, own := range list.Users {
		t.row(own.User, describeCap(own.MaxPriority, all.MaxPriority), describeCap(own.MaxTimeout, all.MaxTimeout), describeCap(own.MaxGrace, all.MaxGrace))
	}
}

func describeCap[T any](own, byDefault *T) string {
	switch {
	case own != nil:
		return fmt.Sprint(*own)
	case byDefault != nil:
		return fmt.Sprint(*byDefault, " (default)")
	}
	return noValue
}
