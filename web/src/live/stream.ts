// The websocket that takes over where a REST answer ended.
import { base, queryOf } from "../api/client";
import type { Frame } from "../api/types";

/** The close code for a cursor that the server no longer remembers. */
const cursorTooOld = 4410;

export interface Position {
  /** Absent for the cluster's stream. */
  run?: string;
  /** Moves with every frame, so that following again repeats nothing. */
  cursor: string;
  /** The frames that the server is to send. By default it sends all, with whole runs. */
  filter?: { types: string; rank?: number; attempt?: number };
}

interface Listener {
  frame(frame: Frame): void;
  connected(isConnected: boolean): void;
  /** The stream cannot resume and has stopped; load by REST again. */
  expired(): void;
}

/** Follows a stream through dropped connections, until the returned function is called. */
export function follow(position: Position, listener: Listener): () => void {
  let socket: WebSocket;
  let retry: ReturnType<typeof setTimeout> | undefined;
  let failures = 0;

  function connect() {
    const query = queryOf({ run: position.run, after: position.cursor, ...position.filter });
    socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}${base}/stream${query}`);
    socket.onopen = () => {
      failures = 0;
      listener.connected(true);
    };
    socket.onmessage = (message) => {
      const frame: Frame = JSON.parse(message.data);
      position.cursor = frame.cursor;
      listener.frame(frame);
    };
    socket.onclose = ({ code }) => {
      if (code === cursorTooOld) return listener.expired();
      const pause = Math.min(250 * 2 ** failures, 4000);
      failures++;
      // Jitter keeps every open page from returning at once after a restart.
      retry = setTimeout(connect, pause * (1 + Math.random() / 2));
      listener.connected(false);
    };
  }

  connect();
  return () => {
    clearTimeout(retry);
    const last = socket;
    last.onmessage = null;
    last.onclose = null;
    // Closing in mid-handshake makes the browser log a failure.
    if (last.readyState === WebSocket.CONNECTING) last.onopen = () => last.close();
    else last.close();
  };
}
