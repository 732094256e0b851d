"""SQL fragments that tie a query to the dashboard's time range and filters."""

from collections.abc import Sequence

# A seat is a whole person's.
PEOPLE_FILTERS = ("workspace", "team", "person")
# Limits and plans are a whole account's.
ACCOUNT_FILTERS = (*PEOPLE_FILTERS, "account")
FILTERS = (*ACCOUNT_FILTERS, "sender", "machine", "project", "model")
_COLUMNS = {"session": "session_id", "person": "owner"}

# On a server, a view's arguments lose their time zone on the way in.
SINCE = "toDateTime($__fromTime, 'UTC')"
# Grafana names the last second of a range, and a view takes the first after it.
UNTIL = "(toDateTime($__toTime, 'UTC') + 1)"
NOW = "now('UTC')"
# The last second of the range that has come.
LATEST = f"least({UNTIL} - 1, {NOW})"
# Grafana spells it in lower case, which ClickHouse refuses.
ZONE = "replaceOne('${__timezone}', 'utc', 'UTC')"

# The viewer's day, or the hour in a range of up to three days, one of which may have 25 hours.
BUCKET = f"if($__toTime - $__fromTime > 262800, toStartOfDay(time, {ZONE}), toStartOfHour(time, {ZONE}))"
IN_RANGE = f"time >= {SINCE} AND time < {UNTIL}"


def key(column: str) -> str:
    r"""A name as variables and links carry it: escaped for a SQL string, but for its quotes.

    Grafana escapes only those. A dollar could start a macro, and an empty value would be dropped,
    so they become `\x24` and `\N`, which ClickHouse reads as nothing.
    """
    escaped = rf"replaceAll(replaceAll({column}, char(92), char(92, 92)), char(36), '\\x24')"
    return rf"if({column} = '', '\\N', {escaped})"


def label(column: str) -> str:
    """A name as it is shown."""
    return f"if({column} = '', '(none)', {column})"


def chosen(variable: str) -> str:
    """The names chosen in a variable, as an array that is empty for All."""
    return f"[${{{variable}:sqlstring}}]"


def column_of(variable: str) -> str:
    return _COLUMNS.get(variable, variable)


def the_chosen(variable: str) -> str:
    """The one name chosen in a variable that has no All, or nothing."""
    return f"arrayStringConcat(CAST({chosen(variable)} AS Array(String)))"


def matches(*variables: str) -> str:
    """A condition that applies variables to their columns."""
    return "\n  AND ".join(
        f"(empty({chosen(name)}) OR has({chosen(name)}, {column_of(name)}))" for name in variables
    )


def between(
    view: str, filters: Sequence[str] = FILTERS, since: str = SINCE, until: str = UNTIL, **entries: str
) -> str:
    """A call of VIEW_between with the variables `filters`, and further `entries` of that map."""
    values = {column_of(name): chosen(name) for name in filters} | entries
    pairs = ", ".join(f"'{name}', {value}" for name, value in values.items())
    return f"{view}_between(since = {since}, until = {until},\n      filters = map({pairs}))"


IN_TEAMS = "workspace IN (SELECT workspace FROM workspaces WHERE kind = 'team')"
# For `limit_status` and `limit_hits`, which say whose each account is.
OF_ACCOUNTS = matches(*ACCOUNT_FILTERS)
# For the other views of accounts.
IS_THEIR_ACCOUNT = f"""(empty({chosen("team")}) AND empty({chosen("person")})
    OR (workspace, account) IN (
      SELECT workspace, account FROM account_owners WHERE {matches("team", "person")}))"""


def of_accounts(view: str, since: str = SINCE, until: str = UNTIL) -> str:
    """A VIEW_between of blocks, limits or plans, which takes no filters itself."""
    wanted = f"{matches('workspace', 'account')}\n  AND {IS_THEIR_ACCOUNT}"
    return f"(SELECT * FROM {view}_between(since = {since}, until = {until}) WHERE {wanted})"


def range_keys(since: str, until: str, *, may_go_on: bool = False) -> str:
    """The columns of a link that opens the range from `since` up to, and without, `until`.

    What `may_go_on` and was under way in the last three hours gets a range that keeps up with it.
    """
    end = f"toString(toUnixTimestamp64Milli(toDateTime64({until}, 3)) - 1)"
    if may_go_on:
        end = f"if({until} BETWEEN now() - INTERVAL 3 HOUR AND now() + 120, 'now', {end})"
    return f"toString(toUnixTimestamp64Milli(toDateTime64({since}, 3))) AS since_ms,\n      {end} AS until_ms"


def names_between(since: str, until: str) -> str:
    """The rows from which drop-downs take their options."""
    return f"usage_names WHERE last_time >= {since} AND time < {until}"


USAGE = between("rollups")
NAMES = names_between(SINCE, UNTIL)
# For errors, tool calls and activity, which have an account and a sender only through their session,
# and no model filter.
EVENTS = f"""{IN_RANGE} AND {matches(*PEOPLE_FILTERS, "machine", "project")}
  AND (empty({chosen("account")}) AND empty({chosen("sender")})
    OR session_id IN (SELECT session_id FROM {NAMES} AND {matches("account", "sender")}))"""


def over_time(name: str, amount: str, source: str = USAGE, most: int = 6) -> str:
    """An aggregate by BUCKET and name. Names beyond the `most` largest are added up as "other"."""
    return f"""
SELECT bucket, if(place <= {most}, {label("name")}, 'other') AS series, sum(amount) AS value
FROM (
  SELECT *, dense_rank() OVER (ORDER BY total DESC, name) AS place
  FROM (
    SELECT {BUCKET} AS bucket, toString({name}) AS name, {amount} AS amount,
      sum(amount) OVER (PARTITION BY name) AS total
    FROM {source}
    GROUP BY bucket, name))
GROUP BY bucket, series
HAVING value IS NOT NULL
ORDER BY bucket, series"""


def largest(name: str, amount: str, source: str = USAGE, most: int = 8) -> str:
    """The `most` largest names by an aggregate, for a ranking."""
    return f"""
SELECT {label(name)} AS name, {amount} AS amount, {key(name)} AS name_key
FROM {source}
GROUP BY {name}
HAVING amount > 0
ORDER BY amount DESC, name
LIMIT {most}"""
