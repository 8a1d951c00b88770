/** Preformatted text, which scrolls when it is long. */
export function Text({ children }: { children: string }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard can scroll only what it can focus
    <pre className="text" tabIndex={0}>
      {children}
    </pre>
  );
}
