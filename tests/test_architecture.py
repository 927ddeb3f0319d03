"""What import-linter cannot say about the source."""

import ast
from collections import defaultdict

from support import ROOT

SOURCE = ROOT / "generator/gitopsmith"


def test_a_public_class_has_a_name_of_its_own():
    homes = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        for statement in ast.parse(path.read_text()).body:
            if isinstance(statement, ast.ClassDef) and not statement.name.startswith("_"):
                homes[statement.name].append(str(path.relative_to(SOURCE)))
    assert homes["Kustomization"] == ["kube/kustomization.py"]
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
