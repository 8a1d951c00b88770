// Which series are drawn: a group, a filter and a page. All are in the URL.
import { useMemo } from "react";
import { count, integer } from "../../format";
import { type Catalogue, catalogueOf, matching, type Page, pageOf, pageSize, ungrouped } from "../../model/catalogue";
import { Choice, Typed } from "../../ui/controls";
import { useParams } from "../../ui/url";

/** Past this many groups, one is picked from a list. */
const maxGroupButtons = 10;

interface Chosen {
  catalogue: Catalogue;
  /** Whether a group or a filter is set. */
  isNarrowed: boolean;
  page: Page;
}

/** `pinned` are drawn apart, and so are on no page unless the choice is narrowed. */
export function useChosen(names: string[], pinned?: string[]): Chosen {
  const params = useParams();
  const group = params.text("group");
  const filter = params.text("series");
  const isNarrowed = group !== undefined || filter !== undefined;
  const catalogue = useMemo(() => catalogueOf(names), [names]);
  const matches = useMemo(
    () => matching(catalogue, group, filter).filter((name) => isNarrowed || !pinned?.includes(name)),
    [catalogue, group, filter, isNarrowed, pinned],
  );
  return { catalogue, isNarrowed, page: pageOf(matches, params.number("series_page")) };
}

/** It is absent while all series fit on one page. */
export function Chooser({ chosen: { catalogue, isNarrowed, page } }: { chosen: Chosen }) {
  const params = useParams();
  if (!isNarrowed && page.pages === 1) return null;
  const first = (page.number - 1) * pageSize;
  const turn = (label: string, to: number) => (
    <button type="button" disabled={to < 1 || to > page.pages} onClick={() => params.set({ series_page: to })}>
      {label}
    </button>
  );
  return (
    <search className="controls" aria-label="Series">
      <Typed
        label="Filter series"
        value={params.text("series") ?? ""}
        onChange={(series) => params.set({ series, series_page: "" })}
      />
      <Groups catalogue={catalogue} />
      <span className="controls end">
        <output className="muted">
          {page.total === 0
            ? "No series matches. Change the filter or the group."
            : `${integer(first + 1)} to ${integer(first + page.names.length)} of ${count(page.total, "chart")}`}
        </output>
        {page.pages > 1 && turn("Previous", page.number - 1)}
        {page.pages > 1 && turn("Next", page.number + 1)}
      </span>
    </search>
  );
}

function Groups({ catalogue: { groups } }: { catalogue: Catalogue }) {
  const params = useParams();
  const chosen = params.text("group") ?? "";
  const choose = (group: string) => params.set({ group, series_page: "" });
  if (groups.size < 2 && !chosen) return null;
  const options: [string, string][] = [["", "All groups"]];
  for (const [prefix, { length }] of groups) {
    options.push([prefix, `${prefix === ungrouped ? "ungrouped" : prefix} (${integer(length)})`]);
  }
  if (groups.size > maxGroupButtons) return <Choice label="Group" value={chosen} options={options} onChange={choose} />;
  return options.map(([prefix, label]) => (
    <button
      key={prefix}
      type="button"
      className="group"
      aria-pressed={prefix === chosen}
      onClick={() => choose(prefix)}
    >
      {label}
    </button>
  ));
}
