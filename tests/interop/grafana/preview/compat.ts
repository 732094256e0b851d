// What @grafana/scenes imports from a package that only a Grafana server provides.

import { getDataSourceSrv } from "@grafana/runtime";
import type { DataSourceRef } from "@grafana/schema";

export const getDataSourceInstance = (ref: DataSourceRef) => getDataSourceSrv().get(ref);
export const getDataSourceInstanceSettings = async (ref: DataSourceRef) =>
  getDataSourceSrv().getInstanceSettings(ref);
export const getDataSourceInstanceList = async () => [];
export const getDefaultDataSourceInstanceListItem = async () => undefined;
