// The choice among a run's passes, and how the chosen one stands to the verdict.
import type { ReactNode } from "react";
import { decidedBy, judgedPass, passName } from "../../model/passes";
import type { RunModel } from "../../model/run";
import type { Pass } from "../../model/sweeps";
import { Choice, Typed } from "../../ui/controls";
import { useParams } from "../../ui/url";

/** Past this many passes, one is typed and not picked. */
const maxListedPasses = 1000;

const keyOf = ({ sweep, number }: Pass) => (sweep === 0 ? `${number}` : `${sweep}-${number}`);

/** Unless the address names one, the pass is that of the verdict, or else the latest. */
export function usePassChoice({ current: run, sweeps }: RunModel): {
  pass?: Pass;
  picker?: ReactNode;
  note?: ReactNode;
} {
  const params = useParams();
  const { passes } = sweeps;
  const chosen = passes.find((pass) => keyOf(pass) === params.text("pass"));
  const judged = judgedPass(passes, run);
  const pass = chosen ?? judged ?? passes.at(-1);
  if (!pass || passes.length === 1) return { pass };
  const choose = (key: string) => params.set({ pass: key });
  const option = (each: Pass) =>
    [keyOf(each), [passName(each, sweeps), each.variant].filter(Boolean).join(": ")] as const;
  const picker =
    passes.length > maxListedPasses ? (
      <Typed label="Pass" value={params.text("pass") ?? ""} onChange={choose} />
    ) : (
      <Choice
        label="Pass"
        value={chosen && keyOf(chosen)}
        options={[["", judged ? "The verdict's pass" : "The latest pass"], ...passes.map(option)]}
        onChange={choose}
      />
    );
  const decided = decidedBy(pass, run);
  const note = (
    <p>
      This is <b>{passName(pass, sweeps)}</b>
      {decided.length > 0 && `, which decided “${decided.join("” and “")}”`}.
      {judged && judged !== pass && ` The verdict rests on ${passName(judged, sweeps)}.`}
    </p>
  );
  return { pass, picker, note };
}
