"""What a team's people spend, who is not reporting, and whose seats do not fit."""

from kit.dashboard import Dashboard, Section
from kit.fields import AGO, CENTS, COUNT, FAULTS, GREY, NAME, TEXT, TIME, Field, link
from kit.panels import Panel, stat, table
from kit.seats import NEW_TEAM, Workspaces, spend_totals
from kit.shared import METER, USED
from kit.sql import IN_TEAMS, PEOPLE_FILTERS, SINCE, UNTIL, ZONE, key, label, matches
from kit.wording import in_workspace, limit_name

TEAMS = Workspaces(f"kind = 'team' AND {matches('workspace')}")
FIRST_DAY = f"toDate({SINCE}, {ZONE})"
# A seat's days to come are not spent yet.
DAY_AFTER = f"least(toDate({UNTIL} - 1, {ZONE}), {TEAMS.today}) + 1"
PEOPLE = TEAMS.view("people", FIRST_DAY, DAY_AFTER)

DAYS = "Of the whole days that the range touches, up to today, in the workspace's time zone."
NOBODY = f"Nobody yet. Make a workspace with {NEW_TEAM}, and name its people with `tokenledger roster import`"
IS_SILENT = "owner != '' AND state IN ('never_reported', 'stopped')"
STATE = TEXT.states(
    {"reporting": "green", "never reported": "orange", "stopped": "orange", "left": GREY, "not started": GREY}
).width(140)

# It needs `WHO`.
PERSON = TEXT.links(link("sessions", "This person's sessions", person="person_key"))
WHO = f"""{in_workspace("if(owner = '', '(nobody known)', owner)")} AS "Person",
      {key("owner")} AS person_key,
      nullIf(team, '') AS "Team\""""


def charges(dimension: str) -> str:
    return TEAMS.view("chargeback", FIRST_DAY, DAY_AFTER, f"'{dimension}'")


HEADCOUNT = stat(
    "People in the range",
    "Everyone with requests or a place on the roster. Not reporting is as of now. Savings are those of idle "
    f"seats, and of moving people between seats and keys. {DAYS}",
    f"""
    SELECT
      countIf(state != '') AS "People",
      countIf(state != '' AND requests > 0) AS "Made requests",
      countIf({IS_SILENT}) AS "Not reporting",
      countIf(advice = 'idle_seat') AS "Idle seats",
      ifNull(sum(savings_usd), 0) AS "Could have saved",
      sum(value_usd) AS "Value"
    FROM {PEOPLE}
    HAVING count() > 0""",
    {
        **dict.fromkeys(["People", "Made requests"], COUNT),
        **dict.fromkeys(["Not reporting", "Idle seats"], FAULTS),
        **dict.fromkeys(["Could have saved", "Value"], CENTS),
    },
    empty=NOBODY,
)

BY_PERSON = table(
    "Spend by person",
    "Spend is the seat and what is billed by the token, after discounts. Value is what all the work would "
    f"cost on a key. Find someone with the Person filter, and click a name for their sessions. {DAYS}",
    f"""
    SELECT
      {WHO},
      replaceAll(state, '_', ' ') AS "State",
      nullIf(projects[1], '') AS "Most in",
      requests AS "Requests",
      value_usd AS "Value",
      nullIf(seat, '') AS "Seat",
      if(seat = '', NULL, seat_usd) AS "Seat's cost",
      metered_usd + beyond_plan_usd AS "By the token",
      spend_usd AS "Spend"
    FROM {PEOPLE}
    ORDER BY spend_usd DESC, value_usd DESC, owner, workspace""",
    {
        "Person": PERSON,
        "State": STATE,
        "Requests": COUNT.width(95),
        **dict.fromkeys(["Value", "Seat's cost", "By the token"], CENTS.width(115)),
        "Spend": CENTS.bar().width(220),
    },
    empty=NOBODY,
).sized(height=14)


def spend_by(heading: str, dimension: str, about: str, name: Field) -> Panel:
    return table(
        f"Spend by {heading.lower()}",
        f"{about} {DAYS}",
        f"""
        SELECT
          {in_workspace(label("name"))} AS "{heading}",
          requests AS "Requests",
          seat_usd AS "Seats",
          round(metered_usd + beyond_plan_usd, 2) AS "By the token",
          total_usd AS "Spend",
          {key("name")} AS name_key
        FROM {charges(dimension)}
        ORDER BY total_usd DESC, name, workspace""",
        {
            heading: name,
            "Requests": COUNT.width(95),
            **dict.fromkeys(["Seats", "By the token"], CENTS.width(115)),
            "Spend": CENTS.bar().width(190),
        },
        empty=NOBODY,
    )


BY_TEAM = spend_by(
    "Team",
    "team",
    "Whoever has changed teams counts for each in its days. Click a team for its people.",
    NAME.links(link("people", "This team's people", team="name_key")),
)
BY_REPOSITORY = spend_by(
    "Repository", "project", "A seat is divided as the value of the work on it is.", NAME
)

LIMITS = table(
    "Seats nearest their limit",
    "Each account's fullest limit, as of now, whatever the range. Click a name for its limits.",
    f"""
    SELECT
      {in_workspace("if(owner = '', account, owner)")} AS "Person",
      nullIf(team, '') AS "Team",
      {limit_name("`window`")} AS "Limit",
      resets_at AS "Resets",
      runs_out_at AS "Runs out",
      {USED} AS "Used",
      {key("account")} AS account_key
    FROM limit_status
    WHERE {IN_TEAMS} AND {matches(*PEOPLE_FILTERS)} AND used_percent IS NOT NULL AND sender != 'codex'
    ORDER BY used_percent DESC, owner, account, `window`
    LIMIT 1 BY workspace, account""",
    {
        "Person": TEXT.links(link("limits", "This account's limits", account="account_key")),
        "Resets": TIME.width(125),
        "Runs out": TIME.warns({1: "red"}).coloured().width(125),
        "Used": METER.width(300),
    },
    empty="No seat's limit is known. `tokenledger setup` on a person's machine records their meter",
)

IDLE = table(
    "Idle seats",
    f"Seats on which no request was made, and what each cost. {DAYS}",
    f"""
    SELECT {WHO}, seat AS "Seat", savings_usd AS "Cost"
    FROM {PEOPLE}
    WHERE advice = 'idle_seat'
    ORDER BY savings_usd DESC, owner, workspace""",
    {"Person": PERSON, "Cost": CENTS.missing("no price").width(110)},
    empty="No seat was idle. The seat column of `tokenledger roster import` says who has one",
).sized(10)

MISFITS = table(
    "Cheaper on a seat or on a key",
    "On a key, the work on a seat would cost its value. A seat would take over Claude Code's metered calls "
    f"to Claude, and is taken to be the dearest kind that costs less than those did. {DAYS}",
    f"""
    SELECT
      {WHO},
      if(advice = 'cheaper_on_key', 'a key', concat('a seat (', advised_seat, ')')) AS "Cheaper on",
      spend_usd AS "Spend",
      savings_usd AS "Saves"
    FROM {PEOPLE}
    WHERE advice IN ('cheaper_on_key', 'cheaper_on_seat')
    ORDER BY savings_usd DESC, owner, workspace""",
    {"Person": PERSON, "Spend": CENTS.width(110), "Saves": CENTS.bar().width(190)},
    empty="Nobody would have been cheaper. `tokenledger roster seat` says what each kind of seat costs",
)

ABOUT_SILENCE = "As of now. Whatever has not been heard from for a week has stopped."
SILENT_PEOPLE = table(
    "People not reporting",
    f"Of those with requests or a place on the roster in the range. {ABOUT_SILENCE}",
    f"""
    SELECT {WHO}, replaceAll(state, '_', ' ') AS "State", last_seen AS "Last seen"
    FROM {PEOPLE}
    WHERE {IS_SILENT}
    ORDER BY spend_usd DESC, value_usd DESC, owner, workspace""",
    {"Person": PERSON, "State": STATE, "Last seen": AGO.width(130)},
    empty="Nobody is missing. `tokenledger roster import` says who is expected",
)

SILENT_MACHINES = table(
    "Machines not reporting",
    f"Of those that are logged in. {ABOUT_SILENCE}",
    f"""
    SELECT
      {in_workspace("machine")} AS "Machine",
      nullIf(owner, '') AS "Person",
      replaceAll(state, '_', ' ') AS "State",
      last_seen AS "Last seen"
    FROM enrolled_machines
    WHERE {matches(*PEOPLE_FILTERS)} AND state != 'reporting'
    ORDER BY workspace, machine""",
    {"State": STATE, "Last seen": AGO.width(130)},
    empty="No enrolled machine is missing. `tokenledger machine invite` enrols one",
)

DASHBOARD = Dashboard(
    "People",
    "What each person, team and repository spends, who is not reporting, and whose seats do not fit.",
    [
        [spend_totals("Spend", DAYS, charges("team"), empty=NOBODY)],
        [HEADCOUNT],
        [BY_PERSON],
        [BY_TEAM, BY_REPOSITORY],
        Section("Seats", [[LIMITS], [IDLE, MISFITS]]),
        Section("Not reporting", [[SILENT_PEOPLE, SILENT_MACHINES]]),
    ],
    filters=PEOPLE_FILTERS,
    refresh="5m",
    is_for_teams=True,
)
