package cli

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) quotaCommand() *cobra.Command {
	command := group("quota", "Limit the slots, cores and memory that users hold")
	command.AddCommand(
		a.setQuotaCommand(),
		list(a, "List users' quotas and use", (*client.Client).Quotas, printQuotas),
		a.removing("rm USER...", "Lift users' quotas", "a user", (*client.Client).DeleteQuota),
	)
	return command
}

func (a *app) setQuotaCommand() *cobra.Command {
	var cpus, memory string
	command := &cobra.Command{
		Use:   "set USER [SLOTS]",
		Short: "Limit the slots, cores and memory that a user's runs hold at once",
		Long:  "Limit the slots, cores and memory that a user's runs hold at once.\n\nA limit that is not given stays as it is, and `none` lifts one.",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && (cpus != "" || memory != "") {
				return nil
			}
			return takes("a user", "a number of slots, --cpus or --memory")(cmd, args)
		},
	}
	command.Flags().StringVar(&cpus, "cpus", "", "at most `N` cores, as the runs' cpus state them")
	command.Flags().StringVar(&memory, "memory", "", "at most this `SIZE`, such as 512G, as the runs' memory states it")
	return a.clientCommand(command, func(cmd *cobra.Command, c *client.Client, args []string) error {
		slots := ""
		if len(args) > 1 {
			slots = args[1]
		}
		change, err := parseQuotaChange(slots, cpus, memory)
		if err != nil {
			return err
		}
		if err := c.ChangeQuota(cmd.Context(), args[0], change); err != nil {
			return err
		}
		return a.printQuotaWarning(cmd.Context(), c, strings.TrimSpace(args[0]))
	})
}

func (a *app) printQuotaWarning(ctx context.Context, c *client.Client, user string) error {
	list, err := c.Quotas(ctx)
	if err != nil {
		return err
	}
	for _, quota := range list.Quotas {
		if quota.User == user {
			a.printWarning(quota.Warning)
		}
	}
	return nil
}

// parseQuotaChange leaves out the limits whose text is empty.
func parseQuotaChange(slots, cpus, memory string) (spec.QuotaChange, error) {
	var change spec.QuotaChange
	sets := func(name, text string) bool {
		if text == noValue {
			change.Lift = append(change.Lift, name)
		}
		return text != "" && text != noValue
	}
	if sets("slots", slots) {
		count, err := strconv.Atoi(slots)
		if err != nil {
			return change, usageErrorf("%q is not a number of slots", slots)
		}
		change.Slots = &count
	}
	if sets("cpus", cpus) {
		count, err := strconv.Atoi(cpus)
		if err != nil {
			return change, usageErrorf("--cpus %q is not a number of cores", cpus)
		}
		change.CPUs = &count
	}
	if sets("memory", memory) {
		change.Memory = new(spec.Memory)
		if err := change.Memory.UnmarshalText([]byte(memory)); err != nil {
			return change, usageErrorf("--memory %q %v", memory, err)
		}
	}
	return change, nil
}

func printQuotas(t table, list spec.QuotaList) {
	t.row("USER", "USED", "QUOTA", "CPUS USED", "CPU QUOTA", "MEMORY USED", "MEMORY QUOTA")
	for _, quota := range list.Quotas {
		t.row(quota.User, quota.Used, orNoLimit(quota.Slots), quota.UsedCPUs, orNoLimit(quota.CPUs),
			spec.Memory(quota.UsedMemory), orNoLimit((*spec.Memory)(quota.Memory)))
	}
}

func orNoLimit[T any](limit *T) string {
	if limit == nil {
		return noValue
	}
	return fmt.Sprint(*limit)
}
