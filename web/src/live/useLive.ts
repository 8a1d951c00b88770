// The one way that a page gets its data: load by REST, then follow the stream.
import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useEffect, useReducer, useState } from "react";
import { recheckSession } from "../api/session";
import type { Frame } from "../api/types";
import { follow, type Position } from "./stream";

/** What a page shows, as of its cursor. Frames change it in place. */
export interface Model extends Position {
  /** "stale" says that the model can only be put right by loading it again. */
  apply(frame: Frame): "changed" | "unchanged" | "stale";
}

export interface Live<M> {
  /** While another key loads, this is still the model of the key before. */
  model: M | undefined;
  /** Why the model did not load, even while that is being retried. */
  error: Error | null;
  disconnected: boolean;
}

/**
 * Frames are applied as they come and drawn once per animation frame. Nothing
 * queues in between, so a hidden tab, which gets no animation frames, holds no
 * more than a visible one.
 */
export function useLive<M extends Model>(key: unknown[], load: (signal: AbortSignal) => Promise<M>): Live<M> {
  const { data, error, failureReason, isPlaceholderData, refetch } = useQuery({
    queryKey: key,
    queryFn: ({ signal }) => load(signal),
    placeholderData: keepPreviousData,
    structuralSharing: false,
  });
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  const [disconnected, setDisconnected] = useState(false);

  useEffect(() => {
    if (!data || isPlaceholderData) return;
    let pending = 0;
    const reload = () => {
      stop();
      void refetch();
    };
    const stop = follow(data, {
      frame(frame) {
        const effect = data.apply(frame);
        if (effect === "stale") reload();
        if (effect === "unchanged") return;
        pending ||= requestAnimationFrame(() => {
          pending = 0;
          redraw();
        });
      },
      connected(isConnected) {
        setDisconnected(!isConnected);
        if (!isConnected) recheckSession();
      },
      expired: reload,
    });
    return () => {
      stop();
      cancelAnimationFrame(pending);
    };
  }, [data, isPlaceholderData, refetch]);

  return { model: data, error: error ?? failureReason, disconnected };
}
