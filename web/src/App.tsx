// The frame around every page, and the table of routes.
import { useMutation } from "@tanstack/react-query";
import { Link, Route, Switch, useLocation } from "wouter";
import { signOut, useSession } from "./api/session";
import type { Identity } from "./api/types";
import { NodesPage } from "./pages/NodesPage";
import { RunsPage } from "./pages/RunsPage";
import { RunPage } from "./pages/run/RunPage";
import { SignInPage } from "./pages/SignInPage";
import { Brand } from "./ui/Brand";
import { Empty, Failure, Waiting } from "./ui/notices";

export function App() {
  const { data: who, error, failureReason } = useSession();
  if (who === null) return <SignInPage />;
  return (
    <>
      <TopBar who={who} />
      <main>{who ? <Pages who={who} /> : <Waiting error={error ?? failureReason} />}</main>
    </>
  );
}

function Pages({ who }: { who: Identity }) {
  return (
    <Switch>
      <Route path="/" component={RunsPage} />
      <Route path="/runs" component={RunsPage} />
      <Route path="/runs/:id">{({ id }) => <RunPage key={id} id={id} who={who} />}</Route>
      <Route path="/nodes" component={NodesPage} />
      <Route>
        <Empty title="There is no such page">
          <Link href="/">See all runs</Link>
        </Empty>
      </Route>
    </Switch>
  );
}

function TopBar({ who }: { who: Identity | undefined }) {
  const [path] = useLocation();
  const leave = useMutation({ mutationFn: signOut });
  const current = (isCurrent: boolean) => (isCurrent ? "page" : undefined);
  return (
    <header className="top">
      <Link href="/" className="home">
        <Brand />
      </Link>
      <nav aria-label="Pages">
        <Link href="/" aria-current={current(path === "/" || path.startsWith("/runs"))}>
          Runs
        </Link>
        <Link href="/nodes" aria-current={current(path.startsWith("/nodes"))}>
          Nodes
        </Link>
      </nav>
      <Failure error={leave.error} />
      {who && (
        <>
          <span className="muted who">{[...new Set([who.user || who.name, who.role])].join(" · ")}</span>
          <button type="button" className="quiet" onClick={() => leave.mutate()}>
            Sign out
          </button>
        </>
      )}
    </header>
  );
}
