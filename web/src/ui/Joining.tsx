import { Command } from "./notices";

const isLoopback = (host: string) => host === "localhost" || host === "[::1]" || /^127(\.\d+){3}$/.test(host);

/** How to add a node. */
export function Joining() {
  return (
    <div className="joining">
      <p>Run this on each machine. Its node appears at once.</p>
      <Command text={`RINGSIDE_TOKEN=WORKER_TOKEN ringside worker --server ${location.origin}`} />
      <p>
        <code>WORKER_TOKEN</code> is in the file <code>worker-token</code> in the server's data folder, by default{" "}
        <code>~/.local/share/ringside</code>, unless the server was started with <code>RINGSIDE_WORKER_TOKEN</code>. An
        admin can also make a token with the role worker, in Settings.
      </p>
      {isLoopback(location.hostname) && (
        <p>
          On another machine, put the server's own name in the place of <code>{location.hostname}</code>. The server
          lets it in only with a flag such as <code>--listen 0.0.0.0:7464</code>.
        </p>
      )}
    </div>
  );
}
