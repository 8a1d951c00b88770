import type { ReactNode } from "react";
import type { Draft } from "./drafts";

export interface Attachment {
  /** The relative path that the file is for. */
  path: string;
  /** What the text has in its place: the path, or an earlier upload's ref. */
  written: string;
  file: File;
}

interface Props {
  draft: Draft;
  /** The relative paths that the server found. */
  wanted: string[];
  onChoose(attachment: Attachment): void;
}

/** Asks for each file that a draft needs, and lets one that it has be replaced. */
export function Uploads({ draft, wanted, onChoose }: Props) {
  const inUse = draft.uploads.filter(({ ref }) => draft.text.includes(ref));
  return (
    <>
      {wanted.map((path) => (
        <Picker key={path} onChoose={(file) => onChoose({ path, written: path, file })}>
          Upload <code>{path}</code> (a folder as a .tar.gz of its contents)
        </Picker>
      ))}
      {inUse.map(({ path, fileName, ref }) => (
        <Picker key={ref} onChoose={(file) => onChoose({ path, written: ref, file })}>
          <code>{fileName}</code> was uploaded for <code>{path}</code>. Replace it:
        </Picker>
      ))}
    </>
  );
}

function Picker({ onChoose, children }: { onChoose(file: File): void; children: ReactNode }) {
  return (
    <label className="controls padded">
      <span>{children}</span>
      <input
        type="file"
        onChange={({ target }) => {
          const file = target.files?.[0];
          if (file) onChoose(file);
          target.value = "";
        }}
      />
    </label>
  );
}
