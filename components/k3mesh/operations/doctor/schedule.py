"""When a cron schedule was last due, in the dialect that k3s reads."""

import re
from datetime import datetime, timedelta

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_MONTHS = "- jan feb mar apr may jun jul aug sep oct nov dec"
_WEEKDAYS = "sun mon tue wed thu fri sat"
_NUMBERS = {name: number for names in (_MONTHS, _WEEKDAYS) for number, name in enumerate(names.split())}
_BOUNDS = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 6))
_SECONDS = {"h": 3600, "m": 60, "s": 1}
# Far enough back for the 29th of February.
_DAYS_SEARCHED = 8 * 366


def _values(field: str, least: int, most: int) -> set[int]:
    values: set[int] = set()
    for part in field.split(","):
        span, slash, step = part.partition("/")
        ends = [least, most] if span in ("*", "?") else [int(_NUMBERS.get(end, end)) for end in span.split("-")]
        last = most if slash and len(ends) == 1 else ends[-1]
        if not least <= ends[0] <= last <= most:
            raise ValueError(part)
        values.update(range(ends[0], last + 1, int(step) if slash else 1))
    return values


def last_due(schedule: str, before: datetime) -> datetime | None:
    """In the time zone of `before`. None if the schedule is never due, or is one that k3s cannot read."""
    schedule = schedule.lower()
    if every := re.fullmatch(r"@every ((?:\d+[hms])+)", schedule):
        seconds = sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)(.)", every[1]))
        return before - timedelta(seconds=seconds)
    fields = _SHORTHANDS.get(schedule, schedule).split()
    try:
        minutes, hours, days, months, weekdays = (
            _values(field, *ends) for field, ends in zip(fields, _BOUNDS, strict=True)
        )
    except ValueError:
        return None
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
