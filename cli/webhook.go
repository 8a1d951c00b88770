package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"ringside/client"
	"ringside/spec"
)

func (a *app) webhookCommand() *cobra.Command {
	command := group("webhook", "Have your runs' events posted to Slack or another URL")
	command.AddCommand(
		a.setWebhookCommand(),
		a.clientCommand(a.withJSON(&cobra.Command{Use: "show", Short: "Show your webhook, and its last failure", Args: takes()}),
			func(cmd *cobra.Command, c *client.Client, _ []string) error {
				settings, err := c.Webhook(cmd.Context())
				if err != nil {
					return err
				}
				return printAs(a, settings, writeWebhookSettings)
			}),
		a.clientCommand(&cobra.Command{Use: "test", Short: "Send your webhook a test event", Args: takes()},
			func(cmd *cobra.Command, c *client.Client, _ []string) error {
				result, err := c.TestWebhook(cmd.Context())
				if err != nil {
					return err
				}
				if !result.Delivered {
					return fmt.Errorf("the test event was not delivered: %s", result.Failure)
				}
				fmt.Fprintln(a.stdout, "The test event was delivered.")
				return nil
			}),
		a.clientCommand(&cobra.Command{Use: "rm", Short: "Remove your webhook, and the events that wait for it", Args: takes()},
			func(cmd *cobra.Command, c *client.Client, _ []string) error { return c.DeleteWebhook(cmd.Context()) }),
	)
	return command
}

func (a *app) setWebhookCommand() *cobra.Command {
	var events []string
	command := &cobra.Command{
		Use:   "set URL",
		Short: "Set your webhook, and print its signing secret",
		Long: "Set your webhook, and print its signing secret. An admin must have allowed the URL's host.\n\n" +
			"With - in place of the URL, it is read from standard input, and so stays out of your shell's history.",
		Args: takes("a URL, or - to read one from standard input"),
	}
	command.Flags().StringSliceVar(&events, "events", nil, "send only these `TYPES` of "+strings.Join(spec.UserEvents(), ", "))
	return a.clientCommand(a.withJSON(command), func(cmd *cobra.Command, c *client.Client, args []string) error {
		url := args[0]
		if url == "-" {
			typed, err := a.readHidden("URL: ")
			if err != nil {
				return err
			}
			url = strings.TrimSpace(typed)
		}
		webhook, err := c.SetWebhook(cmd.Context(), spec.WebhookRequest{URL: url, Events: events})
		if err != nil {
			return err
		}
		return printAs(a, webhook, writeWebhook)
	})
}

func writeWebhookSettings(t table, settings spec.WebhookSettings) {
	if settings.Webhook != nil {
		writeWebhook(t, *settings.Webhook)
	} else {
		t.row("You have no webhook.")
	}
	t.field("allowed hosts", cmp.Or(strings.Join(settings.Hosts, ", "), "none; an admin must start the server with --webhook-hosts"))
}

func writeWebhook(t table, webhook spec.Webhook) {
	heading := "Your webhook is at " + webhook.Origin + "/…"
	if webhook.Failing {
		heading += " and is failing"
	}
	t.row(heading)
	t.field("events", strings.Join(webhook.Events, ", "))
	t.field("signing secret", webhook.Secret)
	if webhook.DeliveredAt != nil {
		t.field("last delivery", localTime(*webhook.DeliveredAt))
	}
	failure := webhook.Failure
	if webhook.FailedAt != nil {
		failure = localTime(*webhook.FailedAt) + ": " + failure
	}
	t.field("last failure", failure)
	if webhook.Queued > 0 {
		t.field("waiting", spec.Count(webhook.Queued, "event"))
	}
	if webhook.Dropped > 0 {
		t.field("given up", spec.Count(webhook.Dropped, "event"))
	}
}
