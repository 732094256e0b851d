// Prints the dashboards as TypeScript, because only a literal is checked for keys that do not belong.

import { readFileSync } from "node:fs";
import { basename } from "node:path";

import type { Panel, RowPanel } from "@grafana/schema";

/** An override's property as the field configuration that it amounts to. */
function nested({ id, value }: { id: string; value?: unknown }): unknown {
  return id.split(".").reduceRight((inner, key) => ({ [key]: inner }), value);
}

console.log('import type { CheckedDashboard, CheckedField, CheckedPanel, CheckedRow } from "./schema";');
for (const path of process.argv.slice(2)) {
  const { panels, ...dashboard } = JSON.parse(readFileSync(path, "utf8")) as { panels: (Panel | RowPanel)[] };
  const name = basename(path, ".json").replace(/\W/g, "_");
  const declare = (part: string, type: string, value: unknown) =>
    console.log(`export const ${name}_${part}: ${type} = ${JSON.stringify(value, null, 1)};`);
  declare("dashboard", "CheckedDashboard", dashboard);
  for (const { panels: inner, ...row } of panels.filter((panel): panel is RowPanel => panel.type === "row")) {
    declare(`row_${row.id}`, "CheckedRow", row);
    panels.push(...inner);
  }
  for (const panel of panels.filter((panel): panel is Panel => panel.type !== "row")) {
    const { defaults = {}, overrides = [] } = panel.fieldConfig ?? {};
    const fields = [defaults, ...overrides.flatMap((override) => override.properties.map(nested))];
    declare(`panel_${panel.id}`, `CheckedPanel<"${panel.type}">`, panel);
    declare(`fields_${panel.id}`, `CheckedField<"${panel.type}">[]`, fields);
  }
}
