// Grafana's panels are not on npm, but the components that most of them draw with
// are. A trend and a state timeline are drawn as time series.

import {
  dateTime,
  displayNameOverrideProcessor,
  type FieldConfigPropertyItem,
  FieldType,
  getDisplayValueAlignmentFactors,
  getFieldDisplayValues,
  identityOverrideProcessor,
  PanelPlugin,
  type PanelPluginMeta,
  type PanelProps,
  standardFieldConfigEditorRegistry,
} from "@grafana/data";
import { setPluginImportUtils } from "@grafana/runtime";
import { BarGauge, BigValue, TimeSeries, useTheme2, VizRepeater } from "@grafana/ui";
import { TableNG } from "@grafana/ui/unstable";
import type { ComponentType } from "react";

import type { PanelOptions } from "../schema";

type Props<Kind extends keyof PanelOptions> = PanelProps<PanelOptions[Kind]>;

function Stat(props: Props<"stat">) {
  const theme = useTheme2();
  const { data, options, fieldConfig, replaceVariables, timeZone } = props;
  const disableWideLayout = !options.wideLayout;
  const reduction = { data: data.series, reduceOptions: options.reduceOptions, fieldConfig, replaceVariables };
  return (
    <VizRepeater
      {...props}
      source={props.data}
      orientation={options.orientation}
      itemSpacing={3}
      getValues={() => getFieldDisplayValues({ ...reduction, theme, timeZone })}
      getAlignmentFactors={getDisplayValueAlignmentFactors}
      renderValue={({ value, ...layout }) => (
        <a href={value.getLinks?.()[0]?.href}>
          <BigValue {...options} {...layout} {...{ theme, disableWideLayout }} value={value.display} />
        </a>
      )}
    />
  );
}

function Empty({ fieldConfig }: PanelProps) {
  const centred = { display: "grid", placeItems: "center", height: "100%", opacity: 0.65 };
  return <div style={centred}>{fieldConfig.defaults.noValue ?? "No data"}</div>;
}

function Chart(props: Props<"timeseries">) {
  const { data, options, timeRange, timeZone, width, height } = props;
  if (data.series.length === 0) {
    return <Empty {...props} />;
  }
  const view = { timeRange, timeZone, width, height, options, legend: options.legend };
  return <TimeSeries {...view} frames={data.series} structureRev={data.structureRev} />;
}

function Table(props: Props<"table">) {
  const { data, options, width, height } = props;
  if (data.series.length === 0) {
    return <Empty {...props} />;
  }
  const view = { width, height, cellHeight: options.cellHeight, noHeader: !options.showHeader };
  return <TableNG {...view} data={data.series[0]} />;
}

function Gauge(props: Props<"bargauge">) {
  const theme = useTheme2();
  const { data, options, fieldConfig, replaceVariables, timeZone, width, height } = props;
  const reduction = { data: data.series, reduceOptions: options.reduceOptions, fieldConfig, replaceVariables };
  const values = getFieldDisplayValues({ ...reduction, theme, timeZone });
  const layout = { theme, width, height: height / values.length };
  return values.map(({ display, field }, nth) => (
    <BarGauge key={nth} {...options} {...layout} value={display} field={field} />
  ));
}

function Trend(props: Props<"trend">) {
  const [frame] = props.data.series;
  const x = frame?.fields.find((field) => field.name === props.options.xField);
  if (!x) {
    return <Empty {...props} />;
  }
  const fields = frame.fields.map((field) => (field === x ? { ...x, type: FieldType.time } : field));
  const [from, to] = [x.values[0], x.values.at(-1)].map((time) => dateTime(time));
  const data = { ...props.data, series: [{ ...frame, fields }] };
  return <Chart {...(props as Props<"timeseries">)} data={data} timeRange={{ from, to, raw: { from, to } }} />;
}

function property(id: string): FieldConfigPropertyItem {
  const isForNumbers = ["min", "max", "decimals", "fieldMinMax"].includes(id);
  return {
    id,
    path: id,
    name: id,
    settings: { expandTemplateVars: true },
    process: id === "displayName" ? displayNameOverrideProcessor : identityOverrideProcessor,
    shouldApply: (field) => !isForNumbers || field.type === FieldType.number,
    editor: () => null,
    override: () => null,
  };
}

/** `custom` names the field properties that the kind of panel adds. Others are dropped. */
function plugin<Options>(id: string, Panel: ComponentType<PanelProps<Options>>, custom = "") {
  const made = new PanelPlugin(Panel).useFieldConfig({
    useCustomConfig: (builder) => custom.match(/\S+/g)?.forEach((name) => builder.addCustomEditor(property(name))),
  });
  made.meta = { id, name: id, info: { version: "preview" } } as PanelPluginMeta;
  return [id, made as PanelPlugin] as const;
}

export function installPanels(): void {
  const standard = "displayName unit min max fieldMinMax decimals color noValue thresholds mappings links";
  standardFieldConfigEditorRegistry.setInit(() => standard.split(" ").map(property));
  const ofCharts = `axisLabel axisPlacement axisWidth barAlignment barWidthFactor drawStyle fillOpacity lineInterpolation
    lineStyle lineWidth pointSize showPoints spanNulls stacking`;
  const plugins = Object.fromEntries([
    plugin("stat", Stat),
    plugin("bargauge", Gauge),
    plugin("table", Table, "align cellOptions hideFrom.viz minWidth width wrapText"),
    plugin("timeseries", Chart, ofCharts),
    plugin("trend", Trend, ofCharts),
    plugin("state-timeline", Chart),
  ]);
  setPluginImportUtils({ getPanelPluginFromCache: (id) => plugins[id], importPanelPlugin: async (id) => plugins[id] });
}
