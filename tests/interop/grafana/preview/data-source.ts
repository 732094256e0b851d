// The browser's half of the ClickHouse plugin: variables in, data frames out.

import {
  createDataFrame,
  type DataFrame,
  type DataQueryRequest,
  type Field,
  LoadingState,
  type PanelData,
  type TimeRange,
} from "@grafana/data";
import { type DataSourceSrv, setDataSourceSrv, setRunRequest } from "@grafana/runtime";
import { sceneGraph, type SceneObject } from "@grafana/scenes";
import type { DataQuery } from "@grafana/schema";
import { from } from "rxjs";

type Column = Pick<Field, "name" | "type" | "values">;

interface Target extends DataQuery {
  rawSql: string;
  format: number;
}

const TIME_SERIES = 0;

export function installDataSource(scene: SceneObject): void {
  async function run(sql: string, range: TimeRange): Promise<Column[]> {
    const query = { sql: sceneGraph.interpolate(scene, sql), from: range.from.unix(), to: range.to.unix() };
    const reply = await fetch("/query", { method: "POST", body: JSON.stringify(query) });
    if (!reply.ok) {
      const message = await reply.text();
      reportError(new Error(`${message}\n${query.sql}`));
      throw new Error(message);
    }
    return reply.json();
  }

  async function panelData(request: DataQueryRequest): Promise<PanelData> {
    const target = request.targets[0] as Target;
    const base = { request, timeRange: request.range };
    try {
      const columns = await run(target.rawSql, request.range);
      const frame = target.format === TIME_SERIES ? widen(columns) : createDataFrame({ fields: columns });
      return { ...base, state: LoadingState.Done, series: columns.length > 0 ? [frame] : [] };
    } catch (error) {
      return { ...base, state: LoadingState.Error, series: [], errors: [{ message: String(error) }] };
    }
  }

  const ref = { uid: "clickhouse", type: "grafana-clickhouse-datasource" };
  const dataSource = {
    ...ref,
    meta: {},
    getRef: () => ref,
    async metricFindQuery(sql: string, { range }: { range: TimeRange }) {
      const [values, labels] = await run(sql, range);
      return values?.values.map((value, row) => ({ value, text: labels.values[row] })) ?? [];
    },
  };
  const service = { get: async () => dataSource, getInstanceSettings: () => dataSource };
  setDataSourceSrv(service as unknown as DataSourceSrv);
  setRunRequest((_, request) => from(panelData(request)));
}

/** Rows of (time, name, value) become a field for each name. */
function widen(columns: Column[]): DataFrame {
  const [time, name, value] = columns;
  if (name?.type !== "string") {
    return createDataFrame({ fields: columns });
  }
  const times = [...new Set(time.values)];
  const cells = new Map(value.values.map((cell, row) => [`${time.values[row]} ${name.values[row]}`, cell]));
  const series = [...new Set(name.values)].sort().map((label) => ({
    ...value,
    labels: { [name.name]: label },
    values: times.map((at) => cells.get(`${at} ${label}`) ?? null),
  }));
  return createDataFrame({ fields: [{ ...time, values: times }, ...series] });
}
