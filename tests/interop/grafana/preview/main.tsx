// Draws the dashboard that the address names, as in /d/tokenledger-overview?var-project=shop.

import "@fontsource/inter/latin-400.css";
import "@fontsource/inter/latin-500.css";
import "uplot/dist/uPlot.min.css";

import { createTheme, EventBusSrv, fieldReducers, getValueFormatterIndex, LoadingState } from "@grafana/data";
import { initPluginTranslations } from "@grafana/i18n";
import { config, locationService, LocationServiceProvider, setAppEvents } from "@grafana/runtime";
import * as scenes from "@grafana/scenes";
import type { Dashboard, Panel, VariableModel } from "@grafana/schema";
import { GlobalStyles, PortalContainer, ThemeContext } from "@grafana/ui";
import { createRoot } from "react-dom/client";
import { BrowserRouter } from "react-router-dom";

import { installDataSource } from "./data-source";
import { installPanels } from "./panels";
import { panelsOf } from "./panels-of";

declare global {
  interface Window {
    /** Whether every query has been answered. */
    isLoaded?: () => boolean;
  }
}

function variable({ name, label, query, datasource, multi, includeAll, allValue, current }: VariableModel) {
  const choice = { isMulti: multi, includeAll, allValue, value: current?.value ?? "", text: current?.text ?? "" };
  return new scenes.QueryVariable({ name, label, datasource, query: query as string, ...choice });
}

function gridItem({ type, title, description, gridPos, options, fieldConfig, datasource, targets }: Panel) {
  const queries = targets as scenes.SceneDataQuery[] | undefined;
  const body = new scenes.VizPanel({
    pluginId: type,
    title,
    description,
    options,
    fieldConfig: (fieldConfig ?? { defaults: {}, overrides: [] }) as scenes.VizPanelState["fieldConfig"],
    $data: queries && new scenes.SceneQueryRunner({ datasource: datasource ?? undefined, queries }),
  });
  return new scenes.SceneGridItem({ x: gridPos?.x, y: gridPos?.y, width: gridPos?.w, height: gridPos?.h, body });
}

/** The schema types these as any text, and Grafana would show a misspelt one without complaint. */
function checkNames(dashboard: string): void {
  for (const [, unit] of dashboard.matchAll(/"(?:unit":|unit","value":)"([^"]*)"/g)) {
    if (!(unit in getValueFormatterIndex()) && !/^(time|suffix|prefix|currency:financial):/.test(unit)) {
      throw new Error(`there is no unit ${unit}`);
    }
  }
  for (const [, calcs] of dashboard.matchAll(/"calcs":(\[[^\]]*\])/g)) {
    (JSON.parse(calcs) as string[]).forEach((calc) => fieldReducers.get(calc));
  }
}

async function main(): Promise<void> {
  const name = location.pathname.replace("/d/tokenledger-", "");
  const dashboard: Dashboard = await (await fetch(`/dashboards/${name}.json`)).json();
  checkNames(JSON.stringify(dashboard));

  const theme = createTheme({ colors: { mode: "dark" } });
  config.theme2 = theme;
  await initPluginTranslations("preview", []);
  setAppEvents(new EventBusSrv());
  installPanels();

  const items = panelsOf(dashboard).map(gridItem);
  const scene = new scenes.EmbeddedScene({
    $timeRange: new scenes.SceneTimeRange(dashboard.time),
    $variables: new scenes.SceneVariableSet({ variables: dashboard.templating?.list?.map(variable) ?? [] }),
    controls: [
      new scenes.VariableValueSelectors({}),
      new scenes.SceneControlsSpacer(),
      ...(dashboard.timepicker?.hidden ? [] : [new scenes.SceneTimePicker({ quickRanges: dashboard.timepicker?.quick_ranges })]),
    ],
    body: new scenes.SceneGridLayout({ children: items }),
  });
  installDataSource(scene);
  const runners = items.flatMap((item) => item.state.body?.state.$data ?? []);
  window.isLoaded = () =>
    runners.every(({ state }) => state.data?.request && state.data.state !== LoadingState.Loading);

  createRoot(document.getElementById("root")!).render(
    <BrowserRouter>
      <ThemeContext.Provider value={theme}>
        <GlobalStyles />
        <PortalContainer />
        <LocationServiceProvider service={locationService}>
          <scenes.UrlSyncContextProvider scene={scene}>
            <scene.Component model={scene} />
          </scenes.UrlSyncContextProvider>
        </LocationServiceProvider>
      </ThemeContext.Provider>
    </BrowserRouter>,
  );
}

void main();
