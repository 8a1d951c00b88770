// Placeholders for data that is absent, late or refused. Each says what to do next.
import { type ReactNode, useState } from "react";
import { isTransient } from "../api/client";
import type { Live } from "../live/useLive";

export function Empty({ title, children }: { title: string; children?: ReactNode }) {
  return (
    <div className="panel empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Waiting({ error }: { error: Error | null }) {
  if (!error) return <output className="loading">Loading…</output>;
  return (
    <Empty title="This page could not be loaded">
      <Failure error={error} />
      <p>{isTransient(error) ? "It is being tried again every few seconds." : <a href="/runs">See all runs</a>}</p>
    </Empty>
  );
}

export function Failure({ error }: { error: Error | null }) {
  return (
    error && (
      <p role="alert" className="bad">
        {error.message}
      </p>
    )
  );
}

/** Says so when what a page shows has stopped being current. */
export function Staleness({ live }: { live: Live<unknown> }) {
  if (live.error && !isTransient(live.error)) {
    return <output className="notice">This page has stopped updating; reload it. {live.error.message}</output>;
  }
  if (!live.disconnected && !live.error) return null;
  return (
    <output className="notice">
      Disconnected from the server. This page will catch up when it is back; check that the server is running.
    </output>
  );
}

/** A shell command to try. */
export function Command({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  // Browsers give the clipboard only to HTTPS and loopback pages.
  const copy = () => navigator.clipboard.writeText(text).then(() => setCopied(true));
  return (
    <div className="command">
      <code>{text}</code>
      {isSecureContext && (
        <button type="button" onClick={copy} onBlur={() => setCopied(false)}>
          {copied ? "Copied" : "Copy"}
        </button>
      )}
    </div>
  );
}
