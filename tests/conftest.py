"""Puts the programs that scripts/test installs on PATH."""

import os

import pytest

pytest.register_assert_rewrite("support")

from support import ROOT, SCHEMAS  # noqa: E402

os.environ["PATH"] = os.pathsep.join([str(ROOT / ".tools/lab/bin"), os.environ["PATH"]])
os.environ["GITOPSMITH_SCHEMAS"] = str(SCHEMAS)

# Fleet has no ready-made programs to install, so its tests run only where they have been built.
collect_ignore = [] if os.environ.get("FLEET_BIN") else ["real_fleet"]
