"""Argo CD turns each object into JSON and reads that as YAML, which not all characters survive."""

from __future__ import annotations

import re
from collections.abc import Iterable

from gitopsmith.engines.parts import Part, objects_of
from gitopsmith.errors import Problems
from gitopsmith.resolve.template import UNFIT_FOR_JSON

_ESCAPED = re.compile(rb"\\u(007f|00[89]|feff|fff[ef])")


def check_characters(parts: list[Part], written: Iterable[bytes], problems: Problems) -> None:
    """`written` holds the parts' files, which show quickly that there is nothing to find."""
    if not _ESCAPED.search(b"".join(written)):
        return
    for install in (install for part in parts for install in part.installs):
        deployment = install.deployment
        # A chart may encode a value before it reaches an object.
        report = problems.warn if install.kind == "chart" else problems.error
        bodies = [each.body for each in objects_of(deployment, install.kind)] or [deployment.values]
        for path, leaf in (pair for body in bodies for pair in body.leaves()):
            if found := UNFIT_FOR_JSON.search(f"{''.join(path)}{leaf.data}"):
                message = f"Argo CD cannot deploy an object that holds U+{ord(found[0]):04X}"
                report(message, leaf.place, "remove it, or use base64", **deployment.on)
