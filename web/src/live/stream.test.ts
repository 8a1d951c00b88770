import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { follow } from "./stream";

let sockets: Socket[];

/** The part of a browser's websocket that a stream touches. */
class Socket {
  static CONNECTING = 0;
  readyState = 1;
  onopen?: () => void;
  onmessage?: (message: { data: string }) => void;
  onclose?: (event: { code: number }) => void;
  close = vi.fn();
  constructor(readonly url: string) {
    sockets.push(this);
  }
}

beforeEach(() => {
  sockets = [];
  vi.useFakeTimers();
  vi.stubGlobal("WebSocket", Socket);
  vi.stubGlobal("location", { origin: "https://localhost:7464" });
});

afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllGlobals();
});

function start() {
  const listener = { frame: vi.fn(), connected: vi.fn(), expired: vi.fn() };
  return { ...listener, stop: follow({ run: "r1", cursor: "a+b" }, listener) };
}

test("a dropped stream resumes behind its last frame", () => {
  const { frame, connected } = start();
  sockets[0]?.onmessage?.({ data: '{"cursor": "c", "type": "log"}' });
  sockets[0]?.onclose?.({ code: 1006 });
  vi.runAllTimers();
  sockets[1]?.onopen?.();
  expect(sockets.map(({ url }) => url)).toEqual([
    "wss://localhost:7464/api/v1/stream?run=r1&after=a%2Bb",
    "wss://localhost:7464/api/v1/stream?run=r1&after=c",
  ]);
  expect(frame).toHaveBeenCalledOnce();
  expect(connected.mock.calls).toEqual([[false], [true]]);
});

test("a filter is sent to the server", () => {
  const listener = { frame: vi.fn(), connected: vi.fn(), expired: vi.fn() };
  follow({ run: "1", cursor: "5", filter: { types: "log", rank: 0 } }, listener);
  expect(sockets[0]?.url).toBe("wss://localhost:7464/api/v1/stream?run=1&after=5&types=log&rank=0");
});

test("a cursor that is too old is not tried again", () => {
  const { expired } = start();
  sockets[0]?.onclose?.({ code: 4410 });
  vi.runAllTimers();
  expect(expired).toHaveBeenCalledOnce();
  expect(sockets).toHaveLength(1);
});

test("a stopped stream stays stopped", () => {
  const { stop } = start();
  sockets[0]?.onclose?.({ code: 1006 });
  stop();
  vi.runAllTimers();
  expect(sockets).toHaveLength(1);
  expect(sockets[0]?.close).toHaveBeenCalled();
});
