"""Sentences that several descriptions share, and SQL that puts figures into words."""

from .sql import ZONE

VALUE = "Value is what the tokens would have cost at API list prices; unpriced calls are left out."
NEEDS_TELEMETRY = "Only Claude Code's own telemetry reports this."
NO_TELEMETRY = "No telemetry in this range. `tokenledger setup` switches it on"


def phrases(*parts: str) -> str:
    """Those that are neither NULL nor empty, with dots between. The built-in pages split them again."""
    listed = ",\n        ".join(f"ifNull({part}, '')" for part in parts)
    return f"arrayStringConcat(arrayFilter(phrase -> phrase != '', [{listed}]), ' · ')"


def dollars(amount: str) -> str:
    """An estimate, without the cents that it cannot know."""
    whole = rf"reverse(replaceRegexpAll(reverse(toString(round({amount}))), '(...)\\B', '\\1,'))"
    return f"concat(char(36), if({amount} < 10, toDecimalString({amount}, 2), {whole}))"


def local(time: str, pattern: str) -> str:
    """A time in the viewer's zone."""
    return f"formatDateTime({time}, '{pattern}', {ZONE})"


def ago(time: str) -> str:
    """How long ago, in its largest unit."""
    seconds = f"dateDiff('second', {time}, now())"
    return f"""multiIf({seconds} < 7200, concat(greatest(1, intDiv({seconds}, 60)), ' min'),
        {seconds} < 172800, concat(intDiv({seconds}, 3600), ' h'),
        concat(intDiv({seconds}, 86400), ' days')) || ' ago'"""


# An idle account has no rows, and still makes its workspace's other accounts need their names.
# Codex's always does.
_HAS_SEVERAL_NAMED = """workspace IN (
          SELECT workspace FROM account_names GROUP BY workspace
          HAVING uniqExact(account) > 1 OR max(sender = 'codex'))"""
_HAS_SEVERAL = f"(uniqExact(account) OVER (PARTITION BY workspace) > 1 OR {_HAS_SEVERAL_NAMED})"
_ACCOUNT = "if(account = '', '(no account)', account)"
# A row's workspace, and its account if the workspace has several.
HOLDER = f"concat(workspace, if({_HAS_SEVERAL}, concat(', ', {_ACCOUNT}), ''))"


def whose(text: str, *, may_be_of_all: bool = False) -> str:
    """Text, led by its row's workspace if the rows have several, and by its account if that has.

    With `may_be_of_all`, a row with no account is about the whole workspace.
    """
    is_named = f"account != '' AND {_HAS_SEVERAL_NAMED}" if may_be_of_all else _HAS_SEVERAL
    return f"""concat(if(uniqExact(workspace) OVER () > 1, concat(workspace, ': '), ''),
        if({is_named}, concat({_ACCOUNT}, ': '), ''), {text})"""


def limit_name(kind: str) -> str:
    """A kind of limit in plain words, as reports have it."""
    return f"""multiIf({kind} = 'five_hour', 'five-hour', {kind} = 'seven_day', 'weekly',
        {kind} = 'overage', 'extra usage',
        startsWith({kind}, 'seven_day_'), concat(initcap(substring({kind}, 11)), ' weekly'),
        startsWith({kind}, 'five_hour_'), concat(initcap(substring({kind}, 11)), ' five-hour'),
        replaceAll({kind}, '_', ' '))"""


def in_workspace(text: str) -> str:
    """Text, led by its row's workspace if the rows have several."""
    return f"concat(if(uniqExact(workspace) OVER () > 1, concat(workspace, ': '), ''), {text})"
