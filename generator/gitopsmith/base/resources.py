"""Where the templates are: inside the package in a wheel, at the top of a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_CHECKOUT = _PACKAGE.parent.name == "generator"

TEMPLATES = (_PACKAGE.parent.parent if _CHECKOUT else _PACKAGE) / "templates"
