import type { ReactNode } from "react";

interface Props {
  title: string;
  /** Controls, at the far end of the heading. */
  tools?: ReactNode;
  children: ReactNode;
}

export function Section({ title, tools, children }: Props) {
  return (
    <section className="panel" aria-label={title}>
      <header>
        <h2 className="panel-title">{title}</h2>
        {tools}
      </header>
      {children}
    </section>
  );
}
