"""SQL fragments that tie a query to the board's time range and filters."""

FILTERS = ("workspace", "machine", "project", "model")

# On a server, a view's arguments lose their time zone on the way in.
SINCE = "toDateTime($__fromTime, 'UTC')"
UNTIL = "toDateTime($__toTime, 'UTC')"
# Grafana spells it in lower case, which ClickHouse refuses.
ZONE = "replaceOne('${__timezone}', 'utc', 'UTC')"

_LENGTH = "($__toTime - $__fromTime)"
PREVIOUS_SINCE = f"{SINCE} - {_LENGTH}"
# The previous period counts only as far as this one has run.
PREVIOUS_UNTIL = f"least({UNTIL}, now('UTC')) - {_LENGTH}"

# The viewer's day, or the hour in a range of up to three days.
BUCKET = f"if({_LENGTH} > 259200, toStartOfDay(time, {ZONE}), toStartOfHour(time, {ZONE}))"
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


def matches(*variables: str, **columns: str) -> str:
    """A condition that applies variables to the columns of their names, or `variable=column`."""
    pairs = {variable: variable for variable in variables} | columns
    return "\n  AND ".join(
        f"(empty({chosen(variable)}) OR has({chosen(variable)}, {column}))"
        for variable, column in pairs.items()
    )


def between(view: str, since: str = SINCE, until: str = UNTIL, **more_filters: str) -> str:
    """A call of VIEW_between with the board's filters, and any more as `column=variable`."""
    pairs = {name: name for name in FILTERS} | more_filters
    filters = ", ".join(f"'{column}', {chosen(variable)}" for column, variable in pairs.items())
    return f"{view}_between(since = {since}, until = {until},\n      filters = map({filters}))"


def account_wide(view: str) -> str:
    """A VIEW_between of blocks or plans, to which only the workspace filter applies."""
    return f"(SELECT * FROM {view}_between(since = {SINCE}, until = {UNTIL}) WHERE {matches('workspace')})"


USAGE = between("rollups")
# Rows of this period and the one before; THIS and PREVIOUS tell them apart.
TWO_PERIODS = f"""(
  SELECT true AS is_this, * FROM {USAGE}
  UNION ALL
  SELECT false, * FROM {between("rollups", PREVIOUS_SINCE, PREVIOUS_UNTIL)})"""
THIS = "is_this"
PREVIOUS = "NOT is_this"
NAMES = f"usage_names WHERE last_time >= {SINCE} AND time < {UNTIL}"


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
SELECT {label(name)} AS name, {amount} AS amount
FROM {source}
GROUP BY name
HAVING amount > 0
ORDER BY amount DESC, name
LIMIT {most}"""
