"""Cron schedules, in the dialect that k3s reads. It takes no snapshots on one that it cannot."""

import re
from datetime import datetime, timedelta

from k3mesh.spec.values import shown, text

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = {"minute": (0, 59), "hour": (0, 23), "day": (1, 31), "month": (1, 12), "weekday": (0, 6)}
_NAMES = {"month": "jan feb mar apr may jun jul aug sep oct nov dec", "weekday": "sun mon tue wed thu fri sat"}
_SECONDS = {"h": 3600, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "m": 60, "s": 1}
_LENGTH = rf"([0-9]{{1,6}}(?:\.[0-9]+)?)({'|'.join(_SECONDS)})"
# Far enough back for the 29th of February.
_DAYS_SEARCHED = 8 * 366


def cron_schedule(value: object) -> str:
    written = text(value).lower()
    try:
        if _last_due(written, datetime(2030, 1, 1)) is None:
            raise ValueError("that day never comes")
    except ValueError as error:
        example = 'Write five cron fields, like "0 */6 * * *".'
        raise ValueError(f"{shown(value)} is not valid: {error}, so k3s would take no snapshots. {example}") from None
    return written


def last_due(schedule: str, before: datetime) -> datetime | None:
    """In the time zone of `before`. None if the schedule is never due, or is one that k3s cannot read."""
    try:
        return _last_due(schedule.lower(), before)
    except ValueError:
        return None


def _values(field: str, written: str) -> set[int]:
    least, most = _FIELDS[field]
    numbers = {name: number for number, name in enumerate(_NAMES.get(field, "").split(), least)}
    end = "|".join(["[0-9]{1,9}", *numbers])
    values: set[int] = set()
    for part in filter(None, written.split(",")):
        found = re.fullmatch(rf"(?:[*?](?:-[^/]*)?|({end})(?:-({end}))?)(?:/(0*[1-9][0-9]{{0,8}}))?", part)
        first, last, step = (word and int(numbers.get(word, word)) for word in found.groups()) if found else (-1, 0, 0)
        if first is None:
            first, last = least, most
        elif last is None:
            last = most if step else first
        if not least <= int(first) <= int(last) <= most:
            sunday = " (Sunday is 0)" if field == "weekday" else ""
            raise ValueError(f"the {field} must be from {least} to {most}{sunday}, and is {shown(part)}")
        values.update(range(int(first), int(last) + 1, int(step or 1)))
    return values


def _last_due(schedule: str, before: datetime) -> datetime | None:
    if schedule.startswith("@every "):
        if not re.fullmatch(rf"@every ({_LENGTH}){{1,6}}", schedule):
            raise ValueError('@every takes hours, minutes and seconds, as in "@every 24h"')
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_LENGTH, schedule))
        return before - timedelta(seconds=seconds)
    fields = _SHORTHANDS.get(schedule, schedule).split()
    if len(fields) != len(_FIELDS):
        raise ValueError(f"it has {len(fields)} field{'s' * (len(fields) != 1)}")
    minutes, hours, days, months, weekdays = map(_values, _FIELDS, fields)
    # With both a day of the month and a weekday named, either will do.
    fits = all if {fields[2], fields[4]} & {"*", "?", "*/1"} else any
    for day in (before - timedelta(days=back) for back in range(_DAYS_SEARCHED)):
        if day.month in months and fits((day.day in days, day.isoweekday() % 7 in weekdays)):
            times = (
                day.replace(hour=hour, minute=minute, second=0, microsecond=0) for hour in hours for minute in minutes
            )
            if due := max((time for time in times if time <= before), default=None):
                return due
    return None
