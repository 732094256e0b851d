"""Asks a real Grafana server, and its ClickHouse plugin, what a browser would."""

import base64
import json
import re
import urllib.error
import urllib.request

from common import ROOT, totals_panel

DASHBOARDS = [json.loads(file.read_text()) for file in sorted((ROOT / "dashboards").glob("*.json"))]
SOURCE = {"type": "grafana-clickhouse-datasource", "uid": "clickhouse"}


class Grafana:
    def __init__(self, url, password, since, until):
        self.url, self.login = url, base64.b64encode(f"admin:{password}".encode()).decode()
        self.range = {"from": str(int(since) * 1000), "to": str(int(until) * 1000)}

    def ask(self, path, body=None):
        headers = {"authorization": f"Basic {self.login}", "content-type": "application/json"}
        request = urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers)
        try:
            with urllib.request.urlopen(request, timeout=120) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{path}: {error.code} {error.read().decode()}\n{body}") from None

    def check_provisioned(self):
        assert self.ask("/api/datasources/uid/clickhouse/health")["status"] == "OK"
        found = {dashboard["uid"] for dashboard in self.ask("/api/search?type=dash-db")}
        assert found == {dashboard["uid"] for dashboard in DASHBOARDS}, found

    def columns(self, target, values):
        """The browser fills in the variables, and the plugin the range."""
        sql = target["rawSql"].replace("${__timezone}", "utc")
        sql = re.sub(r"\$\{(\w+):sqlstring\}", lambda found: values.get(found[1], "/* all */"), sql)
        query = {"format": 1} | target | {"refId": "A", "datasource": SOURCE, "rawSql": sql}
        result = self.ask("/api/ds/query", self.range | {"queries": [query]})["results"]["A"]
        assert "error" not in result, (result, sql)
        return {
            field["name"]: column
            for frame in result.get("frames", [])
            for field, column in zip(frame["schema"].get("fields", []), frame["data"]["values"], strict=False)
        }

    def totals(self):
        return {name: column[0] for name, column in self.columns(totals_panel()["targets"][0], {}).items()}

    def run_every_query(self):
        """Gives how many panels of each dashboard have rows."""
        filled = {}
        for dashboard in DASHBOARDS:
            values = {}
            for variable in dashboard["templating"]["list"]:
                options = next(iter(self.columns({"rawSql": variable["query"]}, values).values()), [])
                first = str(options[0] if options else "").replace("'", "''")
                values[variable["name"]] = variable.get("allValue") or f"'{first}'"
            panels = [inner for panel in dashboard["panels"] for inner in panel.get("panels", [panel])]
            targets = [target for panel in panels for target in panel.get("targets", [])]
            answers = [self.columns(target, values) for target in targets]
            filled[dashboard["uid"]] = sum(any(answer.values()) for answer in answers)
        return filled
