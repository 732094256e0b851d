// Prints the boards as TypeScript, because only a literal is checked for keys that do not belong.

import { readFileSync } from "node:fs";
import { basename } from "node:path";

import type { Panel } from "@grafana/schema";

/** An override's property as the field configuration that it amounts to. */
function nested({ id, value }: { id: string; value?: unknown }): unknown {
  return id.split(".").reduceRight((inner, key) => ({ [key]: inner }), value);
}

console.log('import type { CheckedBoard, CheckedField, CheckedPanel } from "./schema";');
for (const path of process.argv.slice(2)) {
  const { panels, ...board } = JSON.parse(readFileSync(path, "utf8")) as { panels: Panel[] };
  const name = basename(path, ".json").replace(/\W/g, "_");
  const declare = (part: string, type: string, value: unknown) =>
    console.log(`export const ${name}_${part}: ${type} = ${JSON.stringify(value, null, 1)};`);
  declare("board", "CheckedBoard", board);
  for (const panel of panels) {
    const { defaults = {}, overrides = [] } = panel.fieldConfig ?? {};
    const fields = [defaults, ...overrides.flatMap((override) => override.properties.map(nested))];
    declare(`panel_${panel.id}`, `CheckedPanel<"${panel.type}">`, panel);
    declare(`fields_${panel.id}`, `CheckedField<"${panel.type}">[]`, fields);
  }
}
