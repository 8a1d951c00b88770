// Who is signed in, and the query cache, which signs them out on any 401.
import { MutationCache, QueryCache, QueryClient, useQuery } from "@tanstack/react-query";
import { answer, api, hasStatus, isTransient } from "./client";
import type { Identity, Run } from "./types";

const queryKey = ["session"];

function setSession(identity: Identity | null) {
  queries.setQueryData(queryKey, identity);
}

function onError(error: Error) {
  if (hasStatus(error, 401)) setSession(null);
}

export const queries = new QueryClient({
  queryCache: new QueryCache({ onError }),
  mutationCache: new MutationCache({ onError }),
  defaultOptions: {
    // A server on loopback answers even when the browser says that it is offline.
    mutations: { networkMode: "always" },
    queries: {
      networkMode: "always",
      staleTime: Number.POSITIVE_INFINITY,
      gcTime: 0,
      retry: (_, error) => isTransient(error),
      retryDelay: (failures) => Math.min(500 * 2 ** failures, 5000),
    },
  },
});

/** The data is null when nobody is signed in. */
export function useSession() {
  return useQuery({
    queryKey,
    queryFn: () =>
      answer(api.GET("/api/v1/session")).catch((error) => {
        if (hasStatus(error, 401)) return null;
        throw error;
      }),
  });
}

/** Asks the server again: a browser does not say why a websocket was refused. */
export function recheckSession() {
  void queries.refetchQueries({ queryKey }, { cancelRefetch: false });
}

/** A browser's tabs share one cookie, so each tells the others when it has changed it. */
const otherTabs = new BroadcastChannel("session");
otherTabs.onmessage = () => void queries.refetchQueries({ queryKey });

export async function signIn(token: string) {
  const identity = await answer(api.POST("/api/v1/session", { body: { token } }));
  await queries.cancelQueries({ queryKey }); // a check from before the cookie would undo this
  setSession(identity);
  otherTabs.postMessage("signed in");
}

export async function signOut() {
  await answer(api.DELETE("/api/v1/session"));
  setSession(null);
  otherTabs.postMessage("signed out");
}

/** The user that a token acts as. */
export const userOf = (who: Identity) => who.user || who.name;

/** Decides only which controls are shown; the server enforces it. */
export function mayChange(who: Identity, run: Pick<Run, "user">): boolean {
  return who.role === "admin" || (who.role === "member" && run.user === userOf(who));
}

/** A process in a batch job could print its submitter's environment, so not even an admin may start one. */
export function mayEnter(who: Identity, run: Run): boolean {
  return mayChange(who, run) && (!run.spec.submit_env || run.user === userOf(who));
}

export function maySubmit(who: Identity): boolean {
  return who.role === "admin" || who.role === "member";
}
