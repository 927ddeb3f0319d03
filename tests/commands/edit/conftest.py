"""`promote` and `rollback` fetch the charts that they move, but no test may leave this machine."""

from urllib.parse import urlsplit

import pytest

from gitopsmith.problems.problem import error
from gitopsmith.render.charts import Downloads


@pytest.fixture(autouse=True)
def _only_charts_on_loopback(monkeypatch):
    def guarded(fetch):
        def fetch_from_loopback(self, address, *arguments, **details):
            if urlsplit(address).hostname != "127.0.0.1":
                raise error(f"tests fetch nothing from {address}")
            return fetch(self, address, *arguments, **details)

        return fetch_from_loopback

    monkeypatch.setattr(Downloads, "archive", guarded(Downloads.archive))
    monkeypatch.setattr(Downloads, "checkout", guarded(Downloads.checkout))
