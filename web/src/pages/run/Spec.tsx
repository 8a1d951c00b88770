import { memo } from "react";
import { stringify } from "yaml";
import { useExactSpecs } from "../../api/exactSpecs";
import type { Run } from "../../api/types";
import { Section } from "../../ui/Section";
import { Text } from "../../ui/Text";

export const Spec = memo(function Spec({ run }: { run: Run }) {
  const [spec] = useExactSpecs([run]);
  return (
    <Section title="Spec">
      <Text>{stringify(spec, { lineWidth: 0 })}</Text>
    </Section>
  );
});
