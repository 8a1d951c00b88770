/** The server's advice, which puts commands between backticks. */
export function Advice({ children = "" }: { children: string | undefined }) {
  return children.split(/`([^`]+)`/).map((part, i) =>
    // biome-ignore lint/suspicious/noArrayIndexKey: the parts of one sentence never move
    i % 2 === 1 ? <code key={i}>{part}</code> : part,
  );
}
