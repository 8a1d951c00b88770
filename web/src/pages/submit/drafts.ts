// The drafts that a user has edited in this tab. They outlast the page and a reload, but not the user's session.

import { useEffect, useSyncExternalStore } from "react";
import { userOf } from "../../api/session";
import type { Identity } from "../../api/types";

export interface Draft {
  /** The query that opens it, such as "?template=train". */
  source: string;
  /** The text that it started as. */
  initial: string;
  text: string;
  /** The blocks of kinds that it has had, by their keys. */
  setAside: Record<string, string>;
  uploads: Upload[];
  /** The idempotency key of each text that was sent, so that sending it again after a lost answer starts no run twice. */
  sent: { text: string; key: string }[];
}

interface Upload {
  /** The relative path that the spec had. */
  path: string;
  fileName: string;
  ref: string;
}

export function newDraft(source: string, text: string): Draft {
  return { source, initial: text, text, setAside: {}, uploads: [], sent: [] };
}

interface Kept {
  owner: string;
  /** The last to be edited comes first. */
  drafts: Draft[];
  /** False if the browser refused to store them. */
  isStored: boolean;
}

const storageKey = "ringside.drafts.v1";
const none: Kept = { owner: "", drafts: [], isStored: true };
const listeners = new Set<() => void>();
let kept = load();

function load(): Kept {
  try {
    return JSON.parse(sessionStorage.getItem(storageKey) ?? "null") ?? none;
  } catch {
    return none;
  }
}

function keep(owner: string, drafts: Draft[]) {
  kept = { owner, drafts, isStored: true };
  try {
    sessionStorage.removeItem(storageKey);
    if (drafts.length > 0) sessionStorage.setItem(storageKey, JSON.stringify(kept));
  } catch {
    kept.isStored = false;
  }
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function forgetDrafts() {
  keep("", []);
}

/** Forgets the drafts when another user signs in. They stay if a session expires and the same user comes back. */
export function useDraftOwner(who: Identity | null | undefined) {
  const user = who && userOf(who);
  useEffect(() => {
    if (user && user !== kept.owner) keep(user, []);
  }, [user]);
}

export interface Drafts extends Kept {
  /** Changes the draft as it is by then, so it may be called after its page has gone. */
  change(draft: Draft, changes: (current: Draft) => Partial<Draft>): void;
  discard(source: string): void;
}

export function useDrafts(who: Identity): Drafts {
  const owner = userOf(who);
  const current = useSyncExternalStore(subscribe, () => kept);
  const others = (source: string) => kept.drafts.filter((each) => each.source !== source);
  return {
    ...(current.owner === owner ? current : none),
    change(draft, changes) {
      if (kept.owner !== owner) return;
      const before = kept.drafts.find(({ source }) => source === draft.source) ?? newDraft(draft.source, draft.initial);
      keep(owner, [{ ...before, ...changes(before) }, ...others(draft.source)]);
    },
    discard(source) {
      if (kept.owner === owner) keep(owner, others(source));
    },
  };
}
