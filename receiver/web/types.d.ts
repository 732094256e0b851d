// The types of the scripts in assets/: the part of Grafana's JSON that they draw, and their own.

interface Dashboard {
  title: string;
  description: string;
  tags: ("tokenledger" | "teams")[];
  time: RawRange;
  timepicker: { quick_ranges: (RawRange & { display: string })[]; hidden?: boolean };
  refresh: string;
  templating: { list: Variable[] };
  panels: Panel[];
}

interface Variable {
  name: string;
  label: string;
  /** A filter. Any other variable has exactly one value. */
  multi: boolean;
}

interface Panel {
  id: number;
  type: "row" | "stat" | "bargauge" | "table" | "timeseries" | "trend" | "state-timeline";
  title: string;
  description: string;
  gridPos: { x: number; y: number; w: number; h: number };
  /** Those of a collapsed row. */
  panels?: Panel[];
  fieldConfig: { defaults: Field; overrides: Override[] };
  options: {
    reduceOptions?: { values: boolean };
    wideLayout?: boolean;
    showHeader?: boolean;
    legend?: { placement: "right" | "bottom"; calcs?: ("sum" | "max")[]; sortDesc?: boolean };
  };
}

interface Override {
  matcher: { id: "byName" | "byRegexp"; options: string };
  properties: { id: string; value: unknown }[];
}

/** How a column or a series is shown. */
interface Field {
  unit?: string;
  decimals?: number;
  max?: number;
  noValue?: string;
  color?: { mode: string; fixedColor?: string };
  thresholds?: { steps: { color: string; value: number | null }[] };
  mappings?: (
    { type: "value"; options: Record<string, Mapped> } | { type: "regex"; options: { pattern: string; result: Mapped } }
  )[];
  links?: { title: string; url: string }[];
  custom?: {
    width?: number;
    wrapText?: boolean;
    cellOptions?: { type: "gauge" | "color-text" | "color-background" };
    drawStyle?: "bars" | "line" | "points";
    lineInterpolation?: "linear" | "stepAfter";
    lineStyle?: { dash: number[] };
    lineWidth?: number;
    fillOpacity?: number;
    showPoints?: "auto" | "always" | "never";
    pointSize?: number;
    barWidthFactor?: number;
    stacking?: { mode: "none" | "normal" | "percent" };
    axisWidth?: number;
    axisLabel?: string;
  };
}

interface Mapped {
  text?: string;
  color?: string;
}

/** A time is a number, of Unix milliseconds. */
type Cell = string | number | null;

interface Column {
  name: string;
  kind: "time" | "number" | "text";
}

/** A query's answer. */
interface Frame {
  columns: Column[];
  rows: Cell[][];
}

/** As the address has it, such as `now-7d/d`. */
interface RawRange {
  from: string;
  to: string;
}

/** In Unix milliseconds, with both ends included. */
interface TimeRange {
  from: number;
  to: number;
}

/** What is on the screen: a dashboard, and all that the viewer has chosen for it. */
interface View {
  name: string;
  dashboard: Dashboard;
  raw: RawRange;
  range: TimeRange;
  zone: import("./assets/zone.js").Zone;
  /** A filter that is at All has no values. */
  variables: Record<string, string[]>;
}

/** A value of a variable, and its label. */
type Choice = [value: string, label: string];

/** Draws a panel's answer, which has at least one row. */
type Draw = (panel: Panel, frame: Frame, view: View) => HTMLElement;

interface Series {
  name: string;
  field: Field;
  colour: string;
  /** One for each of the chart's times. */
  values: (number | null)[];
}

type Content = Node | string | null | undefined | false;
