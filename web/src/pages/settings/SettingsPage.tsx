// Secrets, the webhook, tokens, quotas, limits and the audit record, each for the roles that may see it.
import { maySubmit } from "../../api/session";
import type { Identity } from "../../api/types";
import { useTitle } from "../../ui/useTitle";
import { Audit } from "./Audit";
import { Backup } from "./Backup";
import { Limits } from "./Limits";
import { Quotas } from "./Quotas";
import { Secrets } from "./Secrets";
import { Tokens } from "./Tokens";
import { OwnWebhook } from "./Webhook";

export function SettingsPage({ who }: { who: Identity }) {
  useTitle("Settings");
  const isAdmin = who.role === "admin";
  return (
    <>
      <header className="heading">
        <h1>Settings</h1>
        {isAdmin && <Backup />}
      </header>
      {maySubmit(who) && <Secrets />}
      {maySubmit(who) && <OwnWebhook />}
      {isAdmin && <Tokens />}
      <Quotas isAdmin={isAdmin} />
      <Limits isAdmin={isAdmin} />
      {isAdmin && <Audit />}
    </>
  );
}
