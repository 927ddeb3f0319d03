"""The pages and the small specs that these tests share."""

import re

import pytest

from support import ROOT, run, write

_HEAD = """\
version: 1
project: {name: shop, repo: https://git.example.com/shop.git, %s}
clusters: {dev: , prod: }
"""


@pytest.fixture(scope="session")
def blocks():
    """blocks(page, heading, language): the code under a heading of a page, up to the next one."""

    def find(page, heading, language="yaml"):
        text = (ROOT / "docs" / page).read_text()
        found, current = [], None
        for piece in re.finditer(r"(?ms)^```(\w*)\n(.*?)^```$|^#+ ([^\n]*)", text):
            current = piece[3] or current
            if current == heading and piece[1] == language:
                found.append(piece[2])
        assert found, f"{page} has no {language} under {heading}"
        return found

    return find


@pytest.fixture
def generate(tmp_path):
    """Generate in tmp_path for the clusters dev and prod, and return what it reports."""

    def generate(rest, *args, project="", files=(), code=0):
        write(tmp_path, {"gitopsmith.yaml": rest, **dict(files)})
        spec = tmp_path / "gitopsmith.yaml"
        spec.write_text(_HEAD % project + spec.read_text())
        return run("generate", "-f", spec, *args, code=code).stderr

    return generate
