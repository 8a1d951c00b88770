// A backup is fetched whole before it is saved: behind a plain link, the page could not say that it failed, or why.
import { useMutation, useMutationState } from "@tanstack/react-query";
import { answer, api, hasStatus } from "../../api/client";
import { bytes } from "../../format";
import { refresh } from "./parts";

const fileName = "ringside-backup.db";
const mutationKey = ["backup"];
const brokeOff =
  "the download broke off. Check the server and its log. For a file too large for this browser, use `ringside backup`.";

async function fetchBackup(): Promise<Blob> {
  const file = await answer(api.GET("/api/v1/backup", { parseAs: "blob" })).catch((error) => {
    throw hasStatus(error, 0) ? new Error(brokeOff) : error;
  });
  // A proxy may pass a broken answer on as an empty one.
  if (!file?.size) throw new Error(brokeOff);
  return file;
}

/** Gives the size of the file. */
async function saveBackup(): Promise<number> {
  const file = await fetchBackup();
  const link = document.createElement("a");
  link.href = URL.createObjectURL(file);
  link.download = fileName;
  link.click();
  // Some browsers read the address only after the click has returned.
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  return file.size;
}

export function Backup() {
  const { mutate } = useMutation({ mutationKey, mutationFn: saveBackup, onSettled: () => void refresh() });
  // It is read from the cache, so that one who leaves the page during a long backup finds the outcome on return.
  const last = useMutationState({ filters: { mutationKey } }).at(-1);
  return (
    <>
      <div className="actions">
        <button type="button" disabled={last?.status === "pending"} onClick={() => mutate()}>
          Download a backup
        </button>
      </div>
      {last?.status === "pending" && <output className="remark muted">Making the backup. Keep this tab open.</output>}
      {last?.status === "success" && (
        <output className="remark muted">
          The backup is whole: {fileName}, {bytes(Number(last.data))}.
        </output>
      )}
      {last?.error && (
        <p role="alert" className="remark bad">
          No backup was saved: {last.error.message}
        </p>
      )}
    </>
  );
}
