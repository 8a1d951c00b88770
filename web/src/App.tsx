// The frame around every page, and the table of routes.
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { Link, Route, Switch, useLocation } from "wouter";
import { maySubmit, signOut, useSession } from "./api/session";
import type { Identity } from "./api/types";
import type { Suite } from "./model/suite";
import { ComparePage } from "./pages/ComparePage";
import { NodePage } from "./pages/NodePage";
import { NodesPage } from "./pages/NodesPage";
import { OverviewPage } from "./pages/OverviewPage";
import { RunsPage } from "./pages/RunsPage";
import { RunPage } from "./pages/run/RunPage";
import { SettingsPage } from "./pages/SettingsPage";
import { SignInPage } from "./pages/SignInPage";
import { SubmitPage } from "./pages/submit/SubmitPage";
import { SuitePanel } from "./pages/submit/SuitePanel";
import { Brand } from "./ui/Brand";
import { Empty, Failure, Waiting } from "./ui/notices";

export function App() {
  const { data: who, error, failureReason } = useSession();
  if (who === null) return <SignInPage />;
  return (
    <>
      <TopBar who={who} />
      <main>{who ? <SignedIn who={who} /> : <Waiting error={error ?? failureReason} />}</main>
    </>
  );
}

/** Suites outlast a change of page, and end with the session. */
function SignedIn({ who }: { who: Identity }) {
  const [suites, setSuites] = useState<Suite[]>([]);
  return (
    <>
      {suites.map((suite) => (
        <SuitePanel
          key={suite.runs[0]?.id}
          begun={suite}
          close={() => setSuites((all) => all.filter((other) => other !== suite))}
        />
      ))}
      <Pages who={who} onSuite={(suite) => setSuites((all) => [...all, suite])} />
    </>
  );
}

function Pages({ who, onSuite }: { who: Identity; onSuite(suite: Suite): void }) {
  return (
    <Switch>
      <Route path="/" component={OverviewPage} />
      <Route path="/runs">
        <RunsPage who={who} />
      </Route>
      <Route path="/compare" component={ComparePage} />
      <Route path="/submit">
        <SubmitPage who={who} onSuite={onSuite} />
      </Route>
      <Route path="/settings">
        <SettingsPage who={who} />
      </Route>
      <Route path="/nodes/:name">{({ name }) => <NodePage key={name} name={name} who={who} />}</Route>
      <Route path="/runs/:id">{({ id }) => <RunPage key={id} id={id} who={who} />}</Route>
      <Route path="/nodes">
        <NodesPage who={who} />
      </Route>
      <Route>
        <Empty title="There is no such page">
          <Link href="/runs">See all runs</Link>
        </Empty>
      </Route>
    </Switch>
  );
}

function TopBar({ who }: { who: Identity | undefined }) {
  const [path] = useLocation();
  const leave = useMutation({ mutationFn: signOut });
  const titles = ["Overview", "Runs", "Nodes", ...(who && maySubmit(who) ? ["Submit"] : []), "Settings"];
  const section = `/${path.split("/")[1]?.replace("compare", "runs")}`;
  return (
    <header className="top">
      <Link href="/" className="home">
        <Brand />
      </Link>
      <nav aria-label="Pages">
        {titles.map((title) => {
          const href = title === "Overview" ? "/" : `/${title.toLowerCase()}`;
          return (
            <Link key={title} href={href} aria-current={href === section ? "page" : undefined}>
              {title}
            </Link>
          );
        })}
      </nav>
      <Failure error={leave.error} />
      {who && (
        <>
          <span className="muted">{[...new Set([who.user || who.name, who.role])].join(" · ")}</span>
          <button type="button" className="quiet" onClick={() => leave.mutate()}>
            Sign out
          </button>
        </>
      )}
    </header>
  );
}
