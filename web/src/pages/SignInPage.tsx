import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { useSearchParams } from "wouter";
import { hasStatus } from "../api/client";
import { signIn } from "../api/session";
import { Brand } from "../ui/Brand";
import { useTitle } from "../ui/useTitle";

/** Stands in for whatever page the URL names, which appears once the token is accepted. */
export function SignInPage() {
  useTitle("Sign in");
  const [params, setParams] = useSearchParams();
  const expired = params.get("signin") === "expired";
  const [token, setToken] = useState("");
  const { mutate, error, isPending } = useMutation({
    mutationFn: signIn,
    onSuccess: () => expired && setParams({}, { replace: true }),
  });
  return (
    <main className="sign-in">
      <form
        className="panel"
        onSubmit={(event) => {
          event.preventDefault();
          mutate(token.trim());
        }}
      >
        <h1>
          <Brand />
        </h1>
        {expired && <output className="notice">That link has expired. Sign in with a token.</output>}
        <label>
          Token
          <input
            type="password"
            autoComplete="current-password"
            required
            // biome-ignore lint/a11y/noAutofocus: the page has no other purpose
            autoFocus
            aria-invalid={hasStatus(error, 401)}
            value={token}
            onChange={(event) => setToken(event.target.value)}
          />
        </label>
        {error && (
          <p role="alert" className="bad">
            {hasStatus(error, 401) ? "The server does not know this token. Check that it is whole." : error.message}
          </p>
        )}
        <button type="submit" className="primary" disabled={isPending}>
          Sign in
        </button>
        <p className="muted">
          Open the link that <code>ringside up</code> printed, which works any number of times for 12 hours, or paste
          the token that you use as <code>RINGSIDE_TOKEN</code>.
        </p>
      </form>
    </main>
  );
}
