import { useRef } from "react";
import type { FieldError } from "../../api/types";
import { Advice } from "../../ui/Advice";

interface Props {
  text: string;
  errors: FieldError[];
  warnings: FieldError[];
  onChange(text: string): void;
}

/** A plain text area over numbered lines, of which those with an error are marked. */
export function Editor({ text, errors, warnings, onChange }: Props) {
  const area = useRef<HTMLTextAreaElement>(null);
  const lines = text.split("\n");
  const words = ({ field, message }: FieldError) => `${field} ${message}`.trim();
  function goTo({ line = 1, column = 1 }: FieldError) {
    const at = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, column - 1);
    area.current?.focus();
    area.current?.setSelectionRange(at, at);
  }
  const item = (fault: FieldError, tone: string) => (
    <li key={`${fault.line} ${fault.column} ${words(fault)}`} className={tone}>
      {fault.line && (
        <button type="button" className="link" onClick={() => goTo(fault)}>
          Line {fault.line}
        </button>
      )}{" "}
      <Advice>{words(fault)}</Advice>
    </li>
  );
  return (
    <>
      <div className="editor">
        <div>
          <ol aria-hidden="true">
            {lines.map((line, i) => {
              const error = errors.find((each) => each.line === i + 1);
              return (
                // biome-ignore lint/suspicious/noArrayIndexKey: a line is its number
                <li key={i} className={error && "faulty"}>
                  <span>{line}</span>
                  {error && <em>{words(error)}</em>}
                </li>
              );
            })}
          </ol>
          <textarea
            ref={area}
            aria-label="YAML"
            aria-invalid={errors.length > 0}
            wrap="off"
            spellCheck={false}
            autoCapitalize="off"
            value={text}
            onChange={(event) => onChange(event.target.value)}
          />
        </div>
      </div>
      <ul className="faults" aria-label="Errors" aria-live="polite">
        {errors.map((error) => item(error, "bad"))}
      </ul>
      <ul className="faults" aria-label="Warnings" aria-live="polite">
        {warnings.map((warning) => item(warning, "warn"))}
      </ul>
    </>
  );
}
