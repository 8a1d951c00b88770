import { useMutation } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import { answer, api, upload } from "../../api/client";
import { count } from "../../format";
import { Section } from "../../ui/Section";
import { runPath } from "../../ui/url";
import { maxOverlaid } from "../overlay";

/** What became of a file. It has neither a run nor an error while it waits. */
interface Outcome {
  file: File;
  run?: string;
  error?: string;
}

/** Gives the run's id. */
async function importLog(file: File): Promise<string> {
  // Otherwise a dropped folder would fail as if the server were away.
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => Promise.reject(new Error("It cannot be read. If it is a folder, drop the files in it.")));
  const log = await upload(file);
  const run = await answer(api.POST("/api/v1/imports", { body: { name: file.name, log } }));
  return run.id;
}

const pathOfRuns = (ids: string[]) => (ids.length > 1 ? `/compare?runs=${ids}` : runPath(ids[0] ?? ""));

/** Stores saved logs as runs. The whole page takes a drop, or the browser would open a file that just missed the target. */
export function Import() {
  const [, navigate] = useLocation();
  const [outcomes, setOutcomes] = useState<Outcome[]>([]);
  const { mutateAsync } = useMutation({ mutationFn: importLog });
  const target = useRef<HTMLLabelElement>(null);
  const ids = outcomes.flatMap(({ run }) => run ?? []);
  const isPending = outcomes.some(({ run, error }) => !run && !error);

  async function importAll(files: File[]) {
    setOutcomes((earlier) => [...earlier, ...files.map((file) => ({ file }))]);
    for (const file of files) {
      const outcome = await mutateAsync(file).then(
        (run) => ({ file, run }),
        (error: Error) => ({ file, error: error.message }),
      );
      setOutcomes((all) => all.map((each) => (each.file === file ? outcome : each)));
    }
  }
  const take = useEffectEvent((event: DragEvent) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    if (event.target instanceof HTMLInputElement && event.target.type === "file") return;
    event.preventDefault();
    if (event.type !== "drop") return;
    void importAll([...event.dataTransfer.files]);
    target.current?.scrollIntoView({ block: "center" });
  });
  useEffect(() => {
    const leaving = new AbortController();
    for (const type of ["dragover", "drop"] as const) {
      addEventListener(type, (event) => take(event), { signal: leaving.signal });
    }
    return () => leaving.abort();
  }, []);

  // The list stays if it tells more than the runs' page would.
  const fitsOnePage = ids.length > 0 && ids.length <= maxOverlaid;
  const next = fitsOnePage && ids.length === outcomes.length ? pathOfRuns(ids) : undefined;
  useEffect(() => {
    if (next) navigate(next);
  }, [next, navigate]);

  const tools = outcomes.length > 0 && (
    <>
      <output className="muted">
        {isPending && "Importing… "}
        {ids.length} of {count(outcomes.length, "file")} imported
      </output>
      {!isPending && fitsOnePage && ids.length > 1 && <Link href={pathOfRuns(ids)}>Compare them</Link>}
    </>
  );
  return (
    <Section title="Import saved logs" tools={tools}>
      <label className="drop" ref={target}>
        <span>
          Drop logs of nccl-tests or of a training script on this page. Each becomes a run, with its curves and its
          cause.
        </span>
        <input
          type="file"
          multiple
          aria-label="Log files"
          onChange={({ target }) => {
            void importAll([...(target.files ?? [])]);
            target.value = "";
          }}
        />
      </label>
      <ul className="faults" aria-label="Files" aria-live="polite">
        {outcomes.map((outcome, i) => (
          // biome-ignore lint/suspicious/noArrayIndexKey: the list only grows, and two files may have one name
          <FileOutcome key={i} {...outcome} />
        ))}
      </ul>
    </Section>
  );
}

function FileOutcome({ file, run, error }: Outcome) {
  const name = <code>{file.name}</code>;
  if (error) {
    return (
      <li className="bad">
        {name} was not imported: {error}
      </li>
    );
  }
  if (!run) return <li className="muted">{name} is waiting</li>;
  return (
    <li>
      {name} was imported as{" "}
      <Link className="among-text" href={runPath(run)}>
        run {run}
      </Link>
    </li>
  );
}
