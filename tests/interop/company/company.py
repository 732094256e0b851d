"""What happened at a seeded company of 60: its people, roster, sessions and merges."""

import random
import string
import uuid
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

DAY = timedelta(days=1)
TEAMS = ["Web", "Data", "Mobile", "Platform", "Research, Applied"]
REPOSITORIES = {name: "github.example" for name in ("shop", "api", "ios", "android", "docs")} | {
    name: "gitlab.example" for name in ("infra", "etl", "search")
}
MODELS = ["claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-4-5-20251001"]
BEDROCK_MODELS = ["eu.anthropic.claude-opus-5-6", "global.anthropic.claude-sonnet-5-6"]
UNPRICED_MODEL = "claude-unreleased-9"
BRANCHES = ["main", "fix/login", "feature/search", "chore"]
# In every address, and in nothing else.
LOCAL_PART, DOMAIN = "staffer", "payroll.example"


@dataclass
class Place:
    """A row of the roster."""

    team: str
    seat: str = ""
    first: date | None = None
    last: date | None = None


@dataclass(eq=False)
class Person:
    number: int
    account: str
    # `login`, `key` or `bedrock`.
    route: str = "login"
    places: list[Place] = field(default_factory=list)
    # `light`, `heavy`, `steady`, `tireless`, `stopped` or `none`.
    habit: str = "light"
    # `exports`, or `silent` for one that was enrolled and never sent anything.
    laptop: str = ""
    # The percentage of each window that their status line shows now.
    meter: dict[str, int] = field(default_factory=dict)

    @property
    def name(self):
        return f"Person {self.number}"

    @property
    def address(self):
        return f"{LOCAL_PART}.{self.number}@{DOMAIN}"

    @property
    def host(self):
        return f"laptop-{self.number}"


@dataclass
class Call:
    id: str
    time: datetime
    model: str
    # Input, output, cache reads, five-minute and one-hour cache writes.
    tokens: tuple[int, ...]
    # Made by the client for itself, so only telemetry has it.
    is_side: bool = False


@dataclass
class Session:
    id: str
    # Whose it really is, if anyone's.
    person: Person | None
    host: str
    route: str
    repository: str
    branch: str
    calls: list[Call]
    lines_added: int
    in_telemetry: bool = True
    in_transcript: bool = False
    # As its telemetry spells `user.email`, if it has one.
    address: str = ""
    # As given in `tokenledger.owner`.
    owner: str = ""
    # When it hit the five-hour limit, and the reset.
    hit: tuple[datetime, datetime] | None = None


@dataclass
class Merge:
    repository: str
    number: int
    branch: str
    time: datetime


def remote(repository):
    return f"https://{REPOSITORIES[repository]}/acme/{repository}"


def days(first, last):
    return [first + DAY * offset for offset in range((last - first).days + 1)]


def month_of(day):
    """Its first and last day."""
    first = day.replace(day=1)
    return first, (first + 31 * DAY).replace(day=1) - DAY


class Company:
    def __init__(self, seed):
        self.random, self.now = random.Random(seed), datetime.now(UTC)
        # "Today" must not end while the check runs.
        zones = map(ZoneInfo, ["Europe/Berlin", "America/New_York"])
        self.zone = next(zone for zone in zones if self.now.astimezone(zone).hour < 22)
        self.today = self.now.astimezone(self.zone).date()
        self.clock_change = next(
            day
            for day in reversed(days(self.today - 400 * DAY, self.today - 45 * DAY))
            if self.midnight(day + DAY) - self.midnight(day) != DAY
        )
        # Things change in the middle of that month, and again within the last 30 days.
        self.month = month_of(self.clock_change)
        self.then, self.lately = self.month[0] + 13 * DAY, self.today - 17 * DAY
        self.seat_prices = [("standard", None, "30"), ("premium", None, "150")]
        self.seat_prices += [("premium", self.then + 3 * DAY, "175"), ("standard", self.lately, "32.5")]
        self.bedrock_discount = (15, self.then)

        numbers = self.random.sample(range(1, 61), 60)
        self.people = [Person(n, self.uuid(), **it) for n, it in zip(numbers, self.cast(), strict=True)]
        self.sessions = [session for person in self.people for session in self.work_of(person)]
        self.sessions += self.oddities()
        self.merges = self.make_merges()

    def midnight(self, day):
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def uuid(self):
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def cast(self):
        def place(seat="", first=None, last=None):
            return Place(self.random.choice(TEAMS), seat, first, last)

        def mover(day, before, after, is_closed):
            old, new = self.random.sample(TEAMS, 2)
            return [Place(old, before, None, day - DAY if is_closed else None), Place(new, after, day)]

        for day in (self.then, self.lately):
            yield {"places": [place("premium", first=day)], "habit": "tireless"}
            yield {"places": [place("standard", last=day)]}
            yield {"places": mover(day, "premium", "premium", True), "habit": "heavy", "laptop": "exports"}
            yield {"places": mover(day, "standard", "premium", False)}
            yield {"places": mover(day, "", "", False), "route": "bedrock", "habit": "heavy"}
            yield {"places": mover(day, "standard", "standard", True), "habit": "none"}
        yield {"places": mover(self.clock_change + DAY, "", "", True), "route": "key", "habit": "heavy"}
        yield {"places": [place("standard", last=self.then), place("premium", first=self.lately)]}
        yield {"places": [place("standard", first=self.today + 9 * DAY)], "habit": "stopped"}
        yield {"places": [place("standard", first=self.today + 9 * DAY)], "habit": "none"}
        yield {"places": [place("premium", last=self.today)]}
        # A seat by its price, one with no price, and a plan that the company does not pay for.
        for seat in ("42.5", "trial", ""):
            yield {"places": [place(seat)]}
        # A seat that is held while the work goes on a key.
        yield {"places": [place("premium")], "route": "key"}
        for seat, route in [("premium", "login"), ("standard", "login"), ("", "key")]:
            yield {"places": [place(seat)], "route": route, "habit": "stopped"}
            yield {"places": [place(seat)], "route": route, "habit": "none"}
            yield {"places": [place(seat)], "route": route, "habit": "none", "laptop": "silent"}
        yield {"places": [place("standard")], "habit": "stopped", "laptop": "exports"}
        for route in ("login", "login", "key", "bedrock"):
            yield {"route": route}
        for route in ("key", "bedrock"):
            for habit in ("light", "steady", "tireless"):
                yield {"places": [place()], "route": route, "habit": habit}
        yield {"places": [place()], "route": "key", "laptop": "exports"}
        for five_hour, seven_day in [(91, 40), (12, 77), (35, 8)]:
            meter = {"five_hour": five_hour, "seven_day": seven_day}
            yield {"places": [place("premium")], "habit": "heavy", "laptop": "exports", "meter": meter}
        for _ in range(15):
            seat, habit = self.random.choice(["standard", "premium"]), self.random.choice(["light", "heavy"])
            yield {"places": [place(seat)], "habit": habit}

    def session(self, person, start, route=None):
        """Its calls are eleven minutes apart."""
        pick, route = self.random, route or person.route
        habit = person.habit if person else "light"
        size = pick.choice({"heavy": [20, 60, 120], "steady": [40], "tireless": [150]}.get(habit, [1, 4, 12]))
        calls = []
        for index in range(25 if habit in ("steady", "tireless") else pick.randint(2, 6)):
            tokens = tuple(pick.randint(1, most * size) for most in (100, 1000, 3000, 1000, 3000))
            request = "req_011C" + "".join(pick.choices(string.ascii_letters, k=20))
            models = BEDROCK_MODELS if route == "bedrock" else MODELS
            at = start + timedelta(minutes=11 * index, milliseconds=pick.randrange(1000) * index)
            calls.append(
                Call(self.uuid() if route == "bedrock" else request, at, pick.choice(models), tokens)
            )
        has_laptop = person is not None and person.laptop == "exports"
        repository = pick.choice(list(REPOSITORIES)[: 8 if not has_laptop or pick.random() < 0.3 else 2])
        host, branch = person.host if person else "build-runner", pick.choice(BRANCHES)
        made = Session(self.uuid(), person, host, route, repository, branch, calls, pick.randint(1, 400))
        # On a key, an enrolled machine is known only by its binding.
        if person and (route == "login" or not has_laptop):
            made.address = pick.choice([str.lower, str.upper, str.title])(person.address)
        if has_laptop:
            made.in_telemetry, made.in_transcript = pick.choice([(True, True), (False, True), (True, False)])
            calls[-1].is_side = made.in_telemetry and pick.random() < 0.5
        return made

    def work_of(self, person):
        if person.habit == "none":
            return []
        recent = days(self.today - 33 * DAY, self.today - 9 * DAY)
        chosen = self.random.sample(days(*self.month), 4) + self.random.sample(recent, 4)
        if person.habit != "stopped":
            # Clear of the week's edge, on which it would matter when the report is asked for.
            chosen.append(self.today - self.random.randint(2, 5) * DAY)
        starts = [self.midnight(day) + timedelta(seconds=self.random.randrange(80000)) for day in chosen]
        # Sessions that run over the midnights on which something changes, with a call on the stroke.
        edges = [self.month[0], self.month[1] + DAY, self.clock_change + DAY, self.today - 29 * DAY]
        edges = self.random.sample(edges, 2) + [place.first for place in person.places if place.first]
        edges += [place.last + DAY for place in person.places if place.last]
        sessions = [self.session(person, start) for start in starts]
        for midnight in (self.midnight(day) for day in edges if day < self.today):
            sessions.append(self.session(person, midnight - timedelta(minutes=10, seconds=person.number)))
            sessions[-1].calls[1].time = midnight
        return sessions

    def oddities(self):
        regulars, laptops = self.people[-15:], [person for person in self.people if person.meter]
        for day in (self.then, self.lately):
            noon = self.midnight(day) + DAY / 2
            yield self.session(None, noon, "key")
            for owner in ("release-bot", regulars[0].address.upper(), regulars[1].name):
                session = self.session(None, noon, "key")
                session.owner = owner
                yield session
            session = self.session(regulars[2], noon)
            session.address = ""
            yield session
            yield self.session(regulars[3], noon, "key")
            # Signed in on a shared machine, and on one that is bound to somebody else.
            for host in ("build-runner", laptops[1].host):
                session = self.session(regulars[5], noon)
                session.host = host
                yield session
            session = self.session(regulars[4], noon, "key")
            session.calls[0].model = UNPRICED_MODEL
            yield session
            session = self.session(laptops[0], noon)
            session.in_transcript, session.hit = True, (noon + timedelta(minutes=5), noon + DAY / 8)
            yield session
        # The discount's first day is one of UTC.
        on_bedrock = next(person for person in self.people if person.route == "bedrock")
        yield self.session(on_bedrock, datetime.combine(self.then, time(), UTC) - timedelta(minutes=5))

    def make_merges(self):
        """Branches are merged more than once, and some have no usage."""
        span = sorted({*days(*self.month), *days(self.today - 33 * DAY, self.today - DAY)})
        return [
            Merge(repository, number, branch, self.midnight(day) + timedelta(hours=self.random.randrange(23)))
            for repository in REPOSITORIES
            for number, (branch, day) in enumerate(
                zip(BRANCHES[1:] * 3, self.random.sample(span, 9), strict=True), start=1
            )
        ]
