// Grafana's own types for a dashboard, in a form that a JSON literal can meet.

import type { DataLink } from "@grafana/data";
import type { Dashboard, FieldConfig, Panel, RowPanel, TableFieldOptions } from "@grafana/schema";
import type * as gauge from "@grafana/schema/dist/esm/raw/composable/bargauge/panelcfg/x/BarGaugePanelCfg_types.gen";
import type * as stat from "@grafana/schema/dist/esm/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as lanes from "@grafana/schema/dist/esm/raw/composable/statetimeline/panelcfg/x/StateTimelinePanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/esm/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "@grafana/schema/dist/esm/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";
import type * as trend from "@grafana/schema/dist/esm/raw/composable/trend/panelcfg/x/TrendPanelCfg_types.gen";

export interface PanelOptions {
  bargauge: gauge.Options;
  stat: stat.Options;
  table: table.Options;
  timeseries: timeseries.Options;
  trend: trend.Options;
  "state-timeline": lanes.Options;
}

interface CustomFields {
  bargauge: never;
  stat: never;
  table: TableFieldOptions;
  timeseries: timeseries.FieldConfig;
  trend: trend.FieldConfig;
  "state-timeline": lanes.FieldConfig;
}

/** Keys become optional, since Grafana fills in defaults, and enums become their strings. */
type AsJson<T> = T extends string
  ? `${T}`
  : T extends (infer Item)[]
    ? AsJson<Item>[]
    : T extends object
      ? { [Key in keyof T]?: AsJson<T[Key]> }
      : T;

interface Target {
  refId: string;
  datasource: { type: "grafana-clickhouse-datasource"; uid: "clickhouse" };
  editorType: "sql";
  pluginVersion: string;
  queryType: "table" | "timeseries";
  format: 0 | 1;
  rawSql: string;
}

export type CheckedDashboard = AsJson<Dashboard>;

export type CheckedRow = AsJson<Omit<RowPanel, "panels">>;

export type CheckedField<Kind extends keyof PanelOptions> = AsJson<
  Omit<FieldConfig, "custom" | "links"> & {
    custom: CustomFields[Kind];
    // The schema leaves these two to @grafana/data.
    links: DataLink[];
    fieldMinMax: boolean;
  }
>;

export type CheckedPanel<Kind extends keyof PanelOptions> = AsJson<Omit<Panel, "options" | "targets">> & {
  options: AsJson<PanelOptions[Kind]>;
  targets?: Target[];
};

// The check must be able to fail.
export const mistakes: [CheckedDashboard, CheckedPanel<"stat">, CheckedField<"timeseries">] = [
  // @ts-expect-error no such key
  { refreshes: "5m" },
  // @ts-expect-error no such mode
  { options: { colorMode: "values" } },
  // @ts-expect-error a table's property
  { custom: { cellOptions: {} } },
];
