import { type RefObject, useLayoutEffect, useState } from "react";

/** An element's width in CSS pixels, which is 0 until it is laid out. */
export function useWidth(element: RefObject<HTMLElement | null>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    const observed = element.current;
    if (!observed) return;
    const resizes = new ResizeObserver(() => setWidth(observed.clientWidth));
    resizes.observe(observed);
    setWidth(observed.clientWidth);
    return () => resizes.disconnect();
  }, [element]);
  return width;
}
