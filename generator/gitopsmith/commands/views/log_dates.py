"""The dates that people type after `--since`.

Git takes any text for a date, and makes "now" of one that it cannot read. So they are read here.
"""

import re
from datetime import date, datetime, time, timedelta

FORMS = "write tuesday, yesterday 14:00, 3d, '2 weeks ago', '1 March' or 2026-03-01"

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
# A span starts early rather than late, so a month and a year are as long as they can be.
_UNITS = {
    "(m|mins?|minutes?)": timedelta(minutes=1),
    "(h|hrs?|hours?)": timedelta(hours=1),
    "(d|days?)": timedelta(days=1),
    "(w|weeks?)": timedelta(weeks=1),
    "(months?)": timedelta(days=31),
    "(y|years?)": timedelta(days=366),
}
_SPAN = re.compile(r"(?:(?P<number>\d{1,5})[ .]?|(?:an?|one|last)[ .])(?P<unit>[a-z]+)([ .]ago)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([t ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(z|utc|[+-]\d\d(:?\d\d)?)?)?")
_CLOCK = re.compile(r"(?:^| )(?:at )?(\d\d?)(?=:|[ ]?[ap]m)(?::(\d\d))? ?([ap]m)?$")
_DAY = r"(?P<day>\d\d?)(st|nd|rd|th)?"
_YEAR = r"(,? (?P<year>\d{4}))?"
_NAMED_MONTH = [
    re.compile(rf"{_DAY}\.? (?P<month>[a-z]+){_YEAR}"),
    re.compile(rf"(?P<month>[a-z]+) {_DAY}{_YEAR}"),
]


def moment_in(typed: str, now: datetime) -> datetime | None:
    """The moment that a text names, or None if it names none for sure. `now` is in local time.

    A day starts at midnight, in local time. A weekday is the last one before today.
    """
    text = " ".join(typed.lower().split())
    try:
        moment = _exact(text) or _before_now(text, now) or _day_and_time(text, now.date())
        return moment.astimezone() if moment else None
    except (ValueError, OverflowError, OSError):  # such as 30 February
        return None


def _exact(text: str) -> datetime | None:
    if not _ISO.fullmatch(text):
        return None
    day, clock = text[:10], text[11:].replace(" ", "").replace("utc", "z").upper()
    return datetime.fromisoformat(f"{day}T{clock}" if clock else day)


def _before_now(text: str, now: datetime) -> datetime | None:
    if span := _SPAN.fullmatch(text):
        for pattern, unit in _UNITS.items():
            if re.fullmatch(pattern, span["unit"]):
                return now.astimezone() - int(span["number"] or 1) * unit
    return None


def _day_and_time(text: str, today: date) -> datetime | None:
    clock = _CLOCK.search(text)
    if clock is None:
        day = _day(text, today)
        return datetime.combine(day, time()) if day else None
    hour = int(clock[1])
    if clock[3]:
        if not 1 <= hour <= 12:
            return None
        hour = hour % 12 + (12 if clock[3] == "pm" else 0)
    day = _day(text[: clock.start()] or "today", today)
    return datetime.combine(day, time(hour, int(clock[2] or 0))) if day else None


def _day(text: str, today: date) -> date | None:
    if text in ("today", "yesterday"):
        return today - timedelta(days=text == "yesterday")
    if (weekday := _position(re.sub("^last[ .]", "", text), _WEEKDAYS)) is not None:
        return today - timedelta(days=(today.weekday() - weekday) % 7 or 7)
    if _ISO.fullmatch(text):
        return date.fromisoformat(text)
    for pattern in _NAMED_MONTH:
        parts = pattern.fullmatch(text)
        if parts and (position := _position(parts["month"], _MONTHS)) is not None:
            month, day = position + 1, int(parts["day"])
            latest_year = today.year - ((month, day) > (today.month, today.day))
            return date(int(parts["year"] or latest_year), month, day)
    return None


def _position(word: str, names: tuple[str, ...]) -> int | None:
    """The index of the name that a word is, or abbreviates with at least three letters."""
    fitting = (index for index, name in enumerate(names) if name.startswith(word))
    return next(fitting, None) if len(word) >= 3 else None
