"""A submodule that is not checked out looks like an empty folder."""

import pytest

from support import run
from support.preview import spec

MAP = "{apiVersion: v1, kind: ConfigMap, metadata: {name: own}}"


@pytest.mark.parametrize(
    ("service", "code"),
    [
        ("{manifests: m}", 1),
        ("{manifests: m/vendor}", 1),
        ("{valuesFiles: [{path: m/vendor/values.yaml, optional: true}]}", 1),
        ("{manifests: m/own.yaml}", 0),
    ],
)
def test_a_service_that_may_need_its_files_is_refused(service, code, tmp_path):
    files = {"m/own.yaml": MAP, ".gitmodules": '[submodule "vendor"]\n\tpath = m/vendor\n'}
    spec(tmp_path, f"services: {{app: {service}}}", files)
    (tmp_path / "m/vendor").mkdir()
    said = run("generate", "-f", tmp_path, code=code).stderr
    assert ("the submodule m/vendor is not checked out" in said) == bool(code)
