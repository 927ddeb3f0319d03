"""The estate on one self-contained page."""

import base64
import hashlib

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from gitopsmith.base.resources import TEMPLATES
from gitopsmith.commands.views.report.data import page_data
from gitopsmith.commands.views.report.graph import draw
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.resolve.estate import Estate

_FOLDER = TEMPLATES / "report"
_SCRIPTS = ("estate.js", "search.js", "labels.js", "matrix.js", "details.js", "page.js")


def page(estate: Estate) -> str:
    """The same estate always gives the same page."""
    pages = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters["sha256"] = _sha256
    data = page_data(estate)
    return pages.get_template("page.html").render(
        project=estate.spec.project,
        repo=hide(estate.spec.project.repo),
        data=data,
        deployments=len(estate.deployments),
        skewed=sum(any(service["standings"]) for service in data["services"]),
        graph=draw(estate),
        style=_read("page.css"),
        script="\n".join(map(_read, _SCRIPTS)),
    )


def _read(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def _sha256(text: str) -> str:
    """The page's own policy admits its script and its style by their hashes, and nothing else."""
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
