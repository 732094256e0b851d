import type { Dashboard, Panel } from "@grafana/schema";

/** The panels with every row opened, and without the rows' headings. */
export function panelsOf({ panels = [] }: Pick<Dashboard, "panels">): Panel[] {
  return panels.flatMap((panel) => ("panels" in panel ? panel.panels : [panel as Panel]));
}
