import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api } from "../../api/client";
import type { Webhook } from "../../api/types";
import { integer } from "../../format";
import { Confirm } from "../../ui/controls";
import { Facts } from "../../ui/Facts";
import { Command, Failure } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { Age } from "../../ui/time";
import { change, Form, field } from "./parts";

export function OwnWebhook() {
  const { data, error, failureReason } = useQuery({
    queryKey: ["settings", "Webhook"],
    queryFn: () => answer(api.GET("/api/v1/webhook")),
  });
  // Each removal gives a new form, without the old signing key.
  const [removals, setRemovals] = useState(0);
  async function remove() {
    await change(api.DELETE("/api/v1/webhook"));
    setRemovals(removals + 1);
  }
  return (
    <Section
      title="Webhook"
      tools={
        <span className="muted">Posts your runs' events to Slack or another URL, which is never shown again.</span>
      }
    >
      <Failure error={error ?? failureReason} />
      {data?.webhook && <WebhookState key={data.webhook.updated_at} webhook={data.webhook} remove={remove} />}
      {data && !data.webhook && (
        <p className="muted">
          {data.hosts.length > 0
            ? "You have none."
            : "This server allows none. An admin must start it with --webhook-hosts, such as hooks.slack.com."}
        </p>
      )}
      {data?.hosts[0] && (
        <WebhookForm key={removals} hosts={data.hosts} events={data.events} chosen={data.webhook?.events} />
      )}
    </Section>
  );
}

function WebhookState({ webhook, remove }: { webhook: Webhook; remove(): Promise<void> }) {
  const test = useMutation({ mutationFn: () => change(api.POST("/api/v1/webhook/test")) });
  const failure = webhook.failure && (
    <span className={webhook.failing ? "bad" : undefined}>
      {webhook.failure} {webhook.failed_at && <Age of={webhook.failed_at} />}
    </span>
  );
  return (
    <div className="controls padded">
      <div className="grow">
        <Facts
          of={{
            URL: <code>{webhook.origin}/…</code>,
            Events: webhook.events.join(", "),
            "Last delivery": webhook.delivered_at ? <Age of={webhook.delivered_at} /> : "none yet",
            [webhook.failing ? "Failing" : "Last failure"]: failure,
            Waiting: webhook.queued > 0 && integer(webhook.queued),
            "Given up": webhook.dropped > 0 && integer(webhook.dropped),
          }}
        />
      </div>
      <Failure error={test.error} />
      {test.data?.delivered && <output>Delivered</output>}
      <button type="button" disabled={test.isPending} onClick={() => test.mutate()}>
        Send a test
      </button>
      <Confirm label="Remove" yes="Yes, remove it" act={remove} />
    </div>
  );
}

function WebhookForm({ hosts, events, chosen = events }: { hosts: string[]; events: string[]; chosen?: string[] }) {
  async function set(get: (name: string) => string) {
    const checked = events.filter((event) => get(event) === "on");
    if (checked.length === 0) throw new Error("Choose at least one event.");
    const body = { url: get("url"), events: checked.length < events.length ? checked : undefined };
    const { secret = "" } = await change(api.PUT("/api/v1/webhook", { body }));
    return (
      <output className="whole">
        If your receiver checks signatures, copy their key now. Slack needs none.
        <Command text={secret} />
      </output>
    );
  }
  return (
    <Form action="Set webhook" send={set}>
      <input {...field("url", "URL")} type="password" autoComplete="new-password" />
      {events.map((event) => (
        <label key={event}>
          <input type="checkbox" name={event} defaultChecked={chosen.includes(event)} /> {event}
        </label>
      ))}
      <span className="muted">Allowed hosts: {hosts.join(", ")}</span>
    </Form>
  );
}
