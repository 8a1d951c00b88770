// The frame around every page, and the table of routes.
import { useMutation } from "@tanstack/react-query";
import { Link, Route, Switch, useLocation } from "wouter";
import { maySubmit, signOut, userOf, useSession } from "./api/session";
import type { Identity } from "./api/types";
import { ComparePage } from "./pages/ComparePage";
import { GroupPage } from "./pages/group/GroupPage";
import { GroupsPage } from "./pages/group/GroupsPage";
import { NodePage } from "./pages/nodes/NodePage";
import { NodesPage } from "./pages/nodes/NodesPage";
import { OverviewPage } from "./pages/OverviewPage";
import { RunsPage } from "./pages/RunsPage";
import { RunPage } from "./pages/run/RunPage";
import { SchedulesPage } from "./pages/SchedulesPage";
import { SignInPage } from "./pages/SignInPage";
import { SettingsPage } from "./pages/settings/SettingsPage";
import { forgetDrafts, useDraftOwner } from "./pages/submit/drafts";
import { SubmitPage } from "./pages/submit/SubmitPage";
import { UsagePage } from "./pages/UsagePage";
import { Brand } from "./ui/Brand";
import { Empty, Failure, Waiting } from "./ui/notices";

export function App() {
  const { data: who, error, failureReason } = useSession();
  useDraftOwner(who);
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
      <Route path="/" component={OverviewPage} />
      <Route path="/runs">
        <RunsPage who={who} />
      </Route>
      <Route path="/schedules">
        <SchedulesPage who={who} />
      </Route>
      <Route path="/usage" component={UsagePage} />
      <Route path="/groups" component={GroupsPage} />
      <Route path="/groups/:id">{({ id }) => <GroupPage key={id} id={id} who={who} />}</Route>
      <Route path="/compare" component={ComparePage} />
      <Route path="/submit">
        <SubmitPage who={who} />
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
  const leave = useMutation({ mutationFn: signOut, onSuccess: forgetDrafts });
  const titles = [
    "Overview",
    "Runs",
    "Groups",
    "Schedules",
    "Nodes",
    "Usage",
    ...(who && maySubmit(who) ? ["Submit"] : []),
    "Settings",
  ];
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
          <span className="muted">{[...new Set([userOf(who), who.role])].join(" · ")}</span>
          <button type="button" className="quiet" onClick={() => leave.mutate()}>
            Sign out
          </button>
        </>
      )}
    </header>
  );
}
