// Each schedule with its next tick, and what came of its last.
import { useMutation, useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { answer, api } from "../api/client";
import { mayChange, maySubmit, queries } from "../api/session";
import type { Identity, Schedule } from "../api/types";
import { Confirm } from "../ui/controls";
import { Empty, Failure, Waiting } from "../ui/notices";
import { Section } from "../ui/Section";
import { Status } from "../ui/Status";
import { type Column, Table } from "../ui/Table";
import { Age, Until } from "../ui/time";
import { useTitle } from "../ui/useTitle";

const queryKey = ["schedules"];

export function SchedulesPage({ who }: { who: Identity }) {
  useTitle("Schedules");
  const { data, error, failureReason } = useQuery({
    queryKey,
    queryFn: async () => (await answer(api.GET("/api/v1/schedules"))).schedules,
    refetchInterval: 3000,
  });
  return (
    <>
      <header className="heading">
        <h1>Schedules</h1>
      </header>
      {data ? <Failure error={error ?? failureReason} /> : <Waiting error={error ?? failureReason} />}
      {data?.length === 0 && (
        <Empty title="There are no schedules">
          A schedule submits a spec or a suite at set times. Add one with <code>ringside schedule add</code>.
        </Empty>
      )}
      {data?.[0] && (
        <div className="panel">
          <Table label="Schedules" columns={columns(who)} rows={data} rowKey={({ name }) => name} maxHeight="60vh" />
        </div>
      )}
      {maySubmit(who) && <AddSchedule />}
    </>
  );
}

function columns(who: Identity): Column<Schedule>[] {
  return [
    { title: "Name", width: 160, plain: true, cell: ({ name }) => <b title={name}>{name}</b> },
    { title: "User", width: 100, minor: true, cell: ({ user }) => user },
    {
      title: "When",
      width: 230,
      cell: ({ cron, time_zone }) => (
        <span title={`${cron} (${time_zone})`}>
          <code>{cron}</code> <span className="muted">{time_zone}</span>
        </span>
      ),
    },
    { title: "Next tick", width: 110, cell: ({ next_tick }) => <Until time={next_tick} /> },
    {
      title: "Last group",
      width: 170,
      cell: ({ last_group, last_state }) =>
        last_group && (
          <span>
            <Link className="among-text" href={`/groups/${last_group}`}>
              {last_group}
            </Link>{" "}
            {last_state && <Status state={last_state} />}
          </span>
        ),
    },
    { title: "Last tick", cell: ({ last_tick }) => <LastTick tick={last_tick} /> },
    {
      title: "Actions",
      width: 240,
      plain: true,
      numeric: true,
      cell: (schedule) =>
        mayChange(who, schedule) && <Confirm label="Remove" yes="Yes, remove it" act={() => remove(schedule.name)} />,
    },
  ];
}

function LastTick({ tick }: { tick: Schedule["last_tick"] }) {
  if (!tick) return <span className="muted">none yet</span>;
  return (
    <span className="clamp" title={tick.reason}>
      <span className={tick.outcome === "failed" ? "bad" : undefined}>{tick.outcome}</span> <Age of={tick.at} />
      {tick.reason && `: ${tick.reason}`}
    </span>
  );
}

async function remove(name: string) {
  await answer(api.DELETE("/api/v1/schedules/{name}", { params: { path: { name } } }));
  await queries.invalidateQueries({ queryKey });
}

async function add(form: HTMLFormElement) {
  const values = new FormData(form);
  const get = (name: string) => String(values.get(name));
  const body = { name: get("name").trim(), cron: get("cron"), time_zone: get("zone").trim(), spec: get("spec") };
  await answer(api.POST("/api/v1/schedules", { body }));
  form.reset();
  await queries.invalidateQueries({ queryKey });
}

function AddSchedule() {
  const { mutate, error, isPending } = useMutation({ mutationFn: add });
  const field = (name: string, label: string) => ({ name, "aria-label": label, placeholder: label });
  return (
    <Section title="Add a schedule">
      <form
        className="controls padded editing"
        autoComplete="off"
        onSubmit={(event) => {
          event.preventDefault();
          mutate(event.currentTarget);
        }}
      >
        <input {...field("name", "Name")} required />
        <input {...field("cron", "Cron, such as 0 2 * * *")} required />
        <input {...field("zone", "Time zone, if not UTC")} />
        <textarea
          {...field("spec", "A spec or a suite, in YAML")}
          className="whole"
          rows={8}
          spellCheck={false}
          required
        />
        <button type="submit" disabled={isPending}>
          Add schedule
        </button>
        <Failure error={error} />
      </form>
    </Section>
  );
}
