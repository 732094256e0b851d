// Grafana's panels are not on npm, but the components that they draw with are.

import {
  displayNameOverrideProcessor,
  type FieldConfigPropertyItem,
  FieldType,
  getDisplayValueAlignmentFactors,
  getFieldDisplayValues,
  identityOverrideProcessor,
  PanelPlugin,
  type PanelPluginMeta,
  type PanelProps,
  renderTextPanelMarkdown,
  standardFieldConfigEditorRegistry,
} from "@grafana/data";
import { setPluginImportUtils } from "@grafana/runtime";
import { BigValue, TimeSeries, useTheme2, VizRepeater } from "@grafana/ui";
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

function Text({ options }: Props<"text">) {
  return <div dangerouslySetInnerHTML={{ __html: renderTextPanelMarkdown(options.content) }} />;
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
  made.meta = { id, name: id, info: { version: "preview" }, skipDataQuery: id === "text" } as PanelPluginMeta;
  return [id, made as PanelPlugin] as const;
}

export function installPanels(): void {
  const standard = "displayName unit min max fieldMinMax decimals color noValue thresholds mappings links";
  standardFieldConfigEditorRegistry.setInit(() => standard.split(" ").map(property));
  const plugins = Object.fromEntries([
    plugin("stat", Stat),
    plugin("text", Text),
    plugin("table", Table, "align cellOptions hideFrom.viz minWidth width wrapText"),
    plugin(
      "timeseries",
      Chart,
      `axisPlacement axisSoftMax barAlignment barMaxWidth barWidthFactor drawStyle fillOpacity hideFrom insertNulls
       lineInterpolation lineStyle lineWidth pointSize showPoints spanNulls stacking thresholdsStyle`,
    ),
  ]);
  setPluginImportUtils({ getPanelPluginFromCache: (id) => plugins[id], importPanelPlugin: async (id) => plugins[id] });
}
