"""Names that a spec accepts, from names that a repo uses."""

import re
from collections.abc import Container
from itertools import count

ENVIRONMENTS = (
    *("dev", "development", "test", "testing", "qa", "uat", "stage", "staging", "preprod", "prod"),
    *("production", "sandbox"),
)
_LONGEST = 50  # leaves room for a number, within the limit for a release


def slug(text: str) -> str:
    return re.sub("[^a-z0-9]+", "-", text.lower())[:_LONGEST].strip("-") or "unnamed"


def unused(wanted: str, taken: Container[str]) -> str:
    candidates = (f"{wanted}-{number}" if number > 1 else wanted for number in count(1))
    return next(name for name in candidates if name not in taken)
