import { useMutation } from "@tanstack/react-query";
import { useEffect } from "react";
import { useLocation } from "wouter";
import { answer, api, upload } from "../../api/client";
import { Failure } from "../../ui/notices";
import { Section } from "../../ui/Section";
import { runPath } from "../../ui/url";

/** Stores saved logs as runs. The whole page takes a drop, or the browser would open a file that just missed the target. */
export function Import() {
  const [, navigate] = useLocation();
  const { mutate, error, isPending } = useMutation({
    async mutationFn(files: File[]) {
      const ids = [];
      for (const file of files) {
        const log = await upload(file);
        const run = await answer(api.POST("/api/v1/imports", { body: { name: file.name, log } }));
        ids.push(run.id);
      }
      if (ids[0]) navigate(ids.length === 1 ? runPath(ids[0]) : `/compare?runs=${ids}`);
    },
  });
  useEffect(() => {
    const take = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      if (event.target instanceof HTMLInputElement && event.target.type === "file") return;
      event.preventDefault();
      if (event.type === "drop") mutate([...event.dataTransfer.files]);
    };
    const leaving = new AbortController();
    for (const type of ["dragover", "drop"] as const) addEventListener(type, take, { signal: leaving.signal });
    return () => leaving.abort();
  }, [mutate]);
  return (
    <Section title="Import saved logs">
      <label className="drop">
        <span>
          {isPending
            ? "Importing…"
            : "Drop logs of nccl-tests or of a training script on this page. Each becomes a run, with its curves and its cause."}
        </span>
        <input
          type="file"
          multiple
          aria-label="Log files"
          disabled={isPending}
          onChange={({ target }) => {
            mutate([...(target.files ?? [])]);
            target.value = "";
          }}
        />
      </label>
      <Failure error={error} />
    </Section>
  );
}
