"""What real Fleet does to claims after each change that the guard refuses."""

import shutil

from support import losing, write
from support.fleet_lab import FleetLab, project

HOOK = "pre-install,pre-upgrade"


def test_the_refused_changes_would_have_deleted_claims(tmp_path):
    repo = write(tmp_path / "repo", losing.FILES)
    project(repo, losing.SERVICES)
    second = losing.second_state(repo, tmp_path, HOOK)
    losing.make_hook(repo / "deploy", HOOK)
    with FleetLab(repo, ["dev"]) as lab:

        def field(kind, name, path):
            arguments = "get", kind, name, "--ignore-not-found", f"-o=jsonpath={{.metadata.{path}}}"
            return lab.kubectl("dev", "--namespace=shop", *arguments)

        def is_gone(kind, name):
            return not field(kind, name, "uid") or bool(field(kind, name, "deletionTimestamp"))

        uids = {name: field("pvc", name, "uid") for name in (*losing.LOST, "kept", "hooked")}
        assert all(uids.values())
        assert not is_gone("namespace", "shared")

        shutil.rmtree(repo / "deploy")
        shutil.copytree(second, repo / "deploy")
        lab.push(patience=30, errors=True)
        assert [name for name in losing.LOST if is_gone("pvc", name)] == losing.LOST
        assert is_gone("pvc", "hooked") or field("pvc", "hooked", "uid") != uids["hooked"]
        assert is_gone("namespace", "shared")
        assert not is_gone("pvc", "kept")
        assert field("pvc", "kept", "uid") == uids["kept"]
