"""Does what the company's platform engineer and its machines do, in a seeded order."""

import contextlib
import csv
import functools
import json
import subprocess
from pathlib import Path

import telemetry
from company import REPOSITORIES, remote
from laptop import Laptop
from product import Product, eventually
from relay import COLLECTOR, CONFIGS, collector, post, queued, wait_for_empty_queue

RECEIVER = "127.0.0.1:5001"


class Rollout(contextlib.ExitStack):
    def __init__(self, folder, company):
        super().__init__()
        self.folder, self.company, self.owner = folder, company, Product(folder / "receiver")
        self.owner.env["TOKENLEDGER_LOG"] = "warn,tokenledger=debug"
        self.laptops = [Laptop(folder / it.host, it) for it in company.people if it.laptop]
        self.receiver, self.enrolled = None, set()

    def start(self):
        self.owner.run("workspace", "create", "acme", "--kind=team", f"--timezone={self.company.zone}")
        percent, first = self.company.bedrock_discount
        prices = Path(self.owner.env["TOKENLEDGER_HOME"], "prices.toml")
        prices.write_text(f'[[discount]]\npercent = {percent}\nprovider = "bedrock"\nfrom = {first}\n')
        settings = {
            "TOKENLEDGER_ENDPOINT": f"http://{RECEIVER}",
            "TOKENLEDGER_TOKEN": self.owner.run(
                "token", "create", "relay", "--relay", "--workspace=acme"
            ).strip(),
        }
        self.enter_context(collector(self.folder, [CONFIGS / "collector.yaml"], settings))
        self.callback(self.stop_receiver)
        self.start_receiver()
        # The others log in as they first export. These could find their names taken by others' usage.
        for laptop in self.laptops:
            person = laptop.person
            users = {it.person for it in self.company.sessions if it.host == person.host}
            if person.laptop == "silent" or person.route == "key" or len(users) > 1:
                self.enrol(laptop)

    def enrol(self, laptop):
        if laptop not in self.enrolled:
            code = self.owner.run("machine", "invite", "--workspace=acme", "--person", laptop.person.address)
            laptop.run("login", f"http://{RECEIVER}", "--code", code.strip(), "--machine", laptop.person.host)
            self.enrolled.add(laptop)

    def start_receiver(self):
        ports = ["--http", RECEIVER, "--grpc", "127.0.0.1:0", "--sql", "127.0.0.1:0"]
        announcement = self.owner.folder / "tokenledger/state/receiver.json"
        announcement.unlink(missing_ok=True)
        with open(self.owner.folder / "receiver.log", "a") as log:
            command = self.owner.command("serve", "--require-token", *ports)
            self.receiver = subprocess.Popen(command, env=self.owner.env, stdout=log, stderr=log)
        eventually("the receiver", lambda: announcement.exists() or self.receiver.poll() is not None)
        assert self.receiver.poll() is None, Path(log.name).read_text()

    def stop_receiver(self):
        if self.receiver:
            self.receiver.terminate()
            self.receiver.wait()

    def import_roster(self):
        """As a spreadsheet saves it."""
        rows = [
            [person.address.title(), "Person", person.number, it.team, it.seat, it.first, it.last, "Remote"]
            for person in self.company.people
            for it in person.places
        ]
        self.company.random.shuffle(rows)
        headings = ["Work email", "First name", "Last name", "Department", "Plan", "Start date", "End date"]
        with open(self.folder / "staff.csv", "w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([[*headings, "Office"], *rows])
        self.owner.run("roster", "import", file.name)

    def price_seat(self, kind, since, price):
        self.owner.run("roster", "seat", kind, "--price", price, *([f"--since={since}"] if since else []))

    def import_merges(self, repository):
        def printed(merge):
            if "github" in REPOSITORIES[repository]:
                at, url = merge.time.strftime("%FT%TZ"), f"{remote(repository)}/pull/{merge.number}"
                return {"headRefName": merge.branch, "mergedAt": at, "number": merge.number, "url": url}
            return {
                "id": 9000 + merge.number,
                "iid": merge.number,
                "title": f"Asked for by {self.company.people[0].address}",
                "state": "merged",
                "merged_at": merge.time.astimezone(self.company.zone).isoformat(timespec="milliseconds"),
                "target_branch": "main",
                "source_branch": merge.branch,
                "author": {"id": 1, "username": self.company.people[0].address.partition("@")[0]},
                "web_url": f"{remote(repository)}/-/merge_requests/{merge.number}",
            }

        file = self.folder / "merges.json"
        file.write_text(
            json.dumps([printed(it) for it in self.company.merges if it.repository == repository])
        )
        self.owner.run("merges", "import", "--workspace=acme", file)

    def telemetry(self):
        def send(path, body):
            assert post(COLLECTOR + path, json.dumps(body).encode(), "application/json") == 200

        sessions = [session for session in self.company.sessions if session.in_telemetry]
        return [functools.partial(send, *sent) for it in sessions for sent in telemetry.requests(it)]

    def exports(self):
        """Each laptop sends half of its transcripts at a time."""

        def export(laptop, sessions, reads_meter):
            self.enrol(laptop)
            for session in sessions:
                laptop.write(session)
            if reads_meter:
                laptop.read_meter(sessions[0])
            laptop.run("export")

        for laptop in self.laptops:
            if laptop.person.laptop == "exports":
                its = [it for it in self.company.sessions if it.in_transcript and it.person is laptop.person]
                yield functools.partial(export, laptop, its[::2], bool(laptop.person.meter))
                yield functools.partial(export, laptop, its[1::2], False)

    def perform(self, steps):
        for step in self.company.random.sample(steps, len(steps)):
            step()

    def send_everything(self):
        """A fifth of the telemetry comes while the receiver is away."""
        pick, sends = self.company.random, self.telemetry()
        pick.shuffle(sends)
        away, steps = sends[: len(sends) // 5], sends[len(sends) // 5 :]
        steps += self.exports()
        steps += [functools.partial(self.import_merges, repository) for repository in REPOSITORIES]
        pick.shuffle(steps)
        self.perform(steps[::3])
        self.stop_receiver()
        self.perform(away)
        assert queued() > 0
        self.start_receiver()
        self.perform(steps[1::3])
        self.import_roster()
        for price in self.company.seat_prices:
            self.price_seat(*price)
        self.perform(steps[2::3])
        wait_for_empty_queue()

    def send_again(self, without):
        """All of it, but for the laptops of the people `without`, whose tokens are revoked."""
        laptops = [it for it in self.laptops if it.person.laptop == "exports" and it.person not in without]
        steps = self.telemetry() + [functools.partial(laptop.run, "resync") for laptop in laptops]
        steps += [functools.partial(self.import_merges, repository) for repository in REPOSITORIES]
        self.perform([*steps, self.import_roster])
        wait_for_empty_queue()
