"""The real client, under two subscriptions and a key: every figure must be the mock API's.

One ledger gets telemetry, transcripts and the status line's readings. A second gets only transcripts.
"""

import tempfile
from pathlib import Path

from desk import Desk
from drive import require_loopback_only
from mock_api import tool
from mock_plans import Account, Json, PlansApi, counts, hours_from_now, value
from product import Product, eventually, patiently
from scenarios import agent, step

SCRIPTS = {
    "wander": [step(tool("Bash", command="cd api")), step()],
    "delegate": [step(agent("helper", run_in_background=False)), step()],
    "delegate-again": [step(agent("helper", run_in_background=False)), step()],
}
COUNTS = "[input_tokens, output_tokens, cache_read_tokens, cache_write_5m_tokens, cache_write_1h_tokens]"


def same(what: str, found: object, wanted: object) -> None:
    assert found == wanted, f"{what}: the ledger has\n{found}\nand the API had\n{wanted}"


def labels(ledger: Product, served: list[Json]) -> dict[str, str]:
    """The ledger's name for each account, which is that on the account's first request."""
    shown = {
        row["request_id"]: row["account"] for row in ledger.rows("SELECT request_id, account FROM usage")
    }
    names = {it["account"].uuid: shown.get(it["request_id"], "") for it in reversed(served) if it["account"]}
    assert len(set(names.values()) - {""}) == 2, f"two accounts, not {names}"
    return names


@patiently
def compare_requests(ledger: Product, served: list[Json]) -> None:
    names = labels(ledger, served)
    columns = f"request_id, session_id, project, account, billing, {COUNTS} AS counts, value_usd"
    found = {row.pop("request_id"): row for row in ledger.rows(f"SELECT {columns} FROM usage")}
    same("requests", sorted(found), sorted(request["request_id"] for request in served))
    for request in served:
        row, account = found[request["request_id"]], request["account"]
        assert abs(row.pop("value_usd") - value(request)) < 1e-9, request
        wanted = {
            "session_id": request["session_id"],
            "project": request["project"],
            "account": names[account.uuid] if account else "",
            "billing": "subscription" if account else "metered",
            "counts": list(counts(request)),
        }
        same(f"request {request['seq']} ({request['kind']})", row, wanted)


def compare_limits(ledger: Product, served: list[Json], refusal: Json, accounts: list[Account]) -> None:
    names, used_up = labels(ledger, served), refusal["account"]
    hits = "SELECT account, kind, toUnixTimestamp(resets_at) AS reset, session_id, project FROM limit_hits"
    hit = {"account": names[used_up.uuid], "kind": "five_hour", "reset": used_up.resets_at}
    same("hits", ledger.rows(hits), [hit | {name: refusal[name] for name in ("session_id", "project")}])
    same("errors", ledger.rows("SELECT request_id FROM errors"), [{"request_id": refusal["request_id"]}])

    columns = "toUnixTimestamp(block_end) AS end, requests, total_tokens, value_usd, value_at_hit_usd"
    for account in accounts:
        its = [request for request in served if request["account"] is account]
        [block] = ledger.rows(f"SELECT {columns} FROM blocks WHERE account = '{names[account.uuid]}'")
        worth, at_hit = sum(map(value, its)), block.pop("value_at_hit_usd")
        assert abs(block.pop("value_usd") - worth) < 1e-9, (block, worth)
        assert abs(at_hit - worth) < 1e-9 if account is used_up else at_hit is None, (at_hit, worth)
        tokens = sum(sum(counts(request)) for request in its)
        same("block", block, {"end": account.resets_at, "requests": len(its), "total_tokens": tokens})


def compare_meters(ledger: Product, served: list[Json], read: dict[str, Json], used_up: Account) -> None:
    """`read` has each account's meters as its status line last saw them."""
    names = labels(ledger, served)
    columns = "`window`, official_percent, toUnixTimestamp(resets_at) AS reset, used_percent"
    for uuid, meters in read.items():
        rows = ledger.rows(f"SELECT {columns} FROM limit_status WHERE account = '{names[uuid]}'")
        status = {row["window"]: row for row in rows}
        same(
            "resets",
            {name: row["reset"] for name, row in status.items()},
            {k: v[1] for k, v in meters.items()},
        )
        same("weekly meter", status["seven_day"]["official_percent"], meters["seven_day"][0])
        percent = 100 if uuid == used_up.uuid else meters["five_hour"][0]
        assert round(status["five_hour"]["used_percent"]) == percent, (status, percent)
        peak = f"SELECT max(used_percentage) AS percent FROM meter_readings WHERE account = '{names[uuid]}'"
        same("five-hour meter", ledger.rows(peak), [{"percent": meters["five_hour"][0]}])


class Day:
    """Someone's work, and what the API saw of it."""

    def __init__(self, folder: str) -> None:
        self.own = Account("aaaaaaaa-1111-4111-8111-111111111111", hours_from_now(2), 10)
        self.work = Account("bbbbbbbb-2222-4222-8222-222222222222", hours_from_now(4), 5)
        self.api = PlansApi(SCRIPTS, [self.own, self.work])
        self.full, self.plain = Product(f"{folder}/full"), Product(f"{folder}/plain")
        self.desk = Desk(self.full, self.api)
        self.shop, self.mill = self.desk.repository("shop"), self.desk.repository("mill")
        self.first, self.second = Path(folder, "first"), Path(folder, "second")
        self.folders = ["--claude-dir", self.first, "--claude-dir", self.second]
        self.read: dict[str, Json] = {}

    def served(self) -> list[Json]:
        return [request for request in self.api.ledger if "usage" in request]

    def was_in(self, project: str) -> None:
        for request in self.api.ledger:
            request.setdefault("project", project)

    def export(self) -> None:
        self.full.run("export", *self.folders)
        self.plain.run("up", "--once", *self.folders)

    def read_the_meter(self, folder: Path, directory: Path) -> None:
        account = self.desk.signed_in[folder]
        percent = account.percent + account.percent_per_request
        readings = f"SELECT 1 FROM meter_readings WHERE used_percentage = {percent}"
        readings += f" AND toUnixTimestamp(resets_at) = {account.resets_at}"

        def has_arrived() -> bool:
            self.full.run("export", *self.folders)
            calls = self.full.rows("SELECT count() AS n FROM usage WHERE in_otel")
            return bool(self.full.rows(readings)) and calls == [{"n": len(self.served())}]

        with self.desk.terminal(folder, directory):
            eventually("the status line's reading", has_arrived)
        self.read[account.uuid] = account.meters()

    def work_up_to_the_limit(self) -> str:
        """Returns the session that was begun with a login and went on with a key."""
        desk, shop, mill, first, second = self.desk, self.shop, self.mill, self.first, self.second
        desk.sign_in(first, self.own)
        desk.sign_in(second, self.work)
        for folder in (first, second):
            self.full.run("setup", "--statusline", "--claude-dir", folder)

        desk.ask(first, shop, "wander")
        desk.ask(first, shop / "api", "delegate")
        desk.ask(first, shop, "plain", "--worktree", "otter")
        desk.ask(second, shop.with_name("shop-fix"), "plain")
        desk.ask(first, shop, "plain", with_key=True)
        self.read_the_meter(first, shop)
        self.was_in("shop")

        mixed = desk.ask(second, mill / "api", "plain")
        desk.ask(second, mill / "api", "delegate-again", "--resume", mixed, with_key=True)
        while self.api.ledger[-1]["status"] != 429:
            desk.ask(first, mill.with_name("mill-fix"), "plain")
        self.export()

        desk.sign_in(first, self.work)
        desk.ask(first, mill, "plain", "--worktree", "heron")
        self.read_the_meter(first, mill)
        self.was_in("mill")
        self.export()
        return mixed


def main() -> None:
    require_loopback_only()
    with tempfile.TemporaryDirectory() as folder:
        day = Day(folder)
        with day.full.serving():
            mixed = day.work_up_to_the_limit()
            [refusal] = [request for request in day.api.ledger if request["status"] == 429]
            compare_requests(day.full, day.served())
            compare_limits(day.full, day.served(), refusal, [day.own, day.work])
            compare_meters(day.full, day.served(), day.read, day.own)
            print(
                f"subscriber: {len(day.served())} requests, two accounts' blocks and meters, and a hit match"
            )

            # With no meter, only the account that was refused knows when its window ends.
            in_transcripts = [request for request in day.served() if not request["kind"].startswith("side:")]
            with day.plain.serving(*(f"--{port}=127.0.0.1:0" for port in ("http", "grpc", "sql"))):
                compare_requests(day.plain, in_transcripts)
                compare_limits(day.plain, in_transcripts, refusal, [day.own])
            print(f"subscriber: so do the {len(in_transcripts)} requests and the hit from transcripts alone")

            # Only telemetry shows that a session has gone back to its login.
            day.desk.ask(day.second, day.mill / "api", "plain", "--resume", mixed)
            day.was_in("mill")
            day.full.run("export", *day.folders)
            compare_requests(day.full, day.served())
            stored = day.full.dump().lower()
            assert not any(secret in stored for secret in ("canary", day.own.uuid, day.work.uuid))


if __name__ == "__main__":
    main()
