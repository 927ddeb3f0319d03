"""Generate, import, and generate again."""

import shutil

import pytest

from gitopsmith.commands.importing.model import Observed
from gitopsmith.commands.importing.parts import rendered
from gitopsmith.commands.importing.proof import differences
from gitopsmith.engines.argocd.scan import scan
from gitopsmith.system.source import WorkTree
from support import CASE_NAMES, copy_case, edit, run, tree
from support.applications import GENERATE_PATHS
from support.deployed import exactly


def round_trip(case, layout, tmp_path):
    """The first generated repo, without its spec, and the second."""
    repo, old, new = copy_case(case, tmp_path), tmp_path / f"{case}-old", tmp_path / f"{case}-new"
    edit(repo / "gitopsmith.yaml", "\nproject:\n", f"\nproject:\n  argocd: {{layout: {layout}}}\n")
    run("generate", "-f", repo, "--engine", "argocd")
    shutil.copytree(repo / "deploy", old / "deploy")
    run("import", old, "-o", new)
    run("generate", "-f", new)
    return old, new


def deployed(repo):
    """Each Application whole, with values and chart files in place of their paths."""
    found = {}
    for each in scan(WorkTree(repo)).applications:
        manifest, source = each.manifest, each.sources[0]
        manifest["metadata"].get("annotations", {}).pop(GENERATE_PATHS, None)
        if source.kind == "helm":
            written = manifest["spec"]["sources"][0]
            written["helm"]["valueFiles"] = source.values
            if source.path.startswith("deploy/charts/"):  # made of plain objects
                chart = tree(repo / source.path)
                written["path"] = sorted(map(exactly, rendered(chart, source.values)))
                written["helm"]["valueFiles"] = None
            elif source.local:
                files = sorted(x for x in (repo / source.path).rglob("*") if x.is_file())
                written["path"] = [(x.name, x.read_text()) for x in files]
        found[each.name] = exactly([manifest, each.set_name != ""])
    return found


def services(repo):
    return sorted(each.stem for each in (repo / "deploy/apps").glob("[!_]*.yaml"))


@pytest.mark.parametrize("layout", ["applicationsets", "applications"])
@pytest.mark.parametrize("case", CASE_NAMES)
def test_an_imported_case_has_the_same_applications_and_root(case, layout, tmp_path):
    repos = round_trip(case, layout, tmp_path)
    old, new = map(deployed, repos)
    assert services(repos[1]) == services(tmp_path / case)
    assert len(old) > 4
    assert new == old


def test_the_same_sources_are_no_proof_where_their_files_can_be_read():
    written = {"sources": [{"path": "deploy/sources/web"}]}
    old, new = (Observed("web", "dev", "shop", values={"a": x}, written=written) for x in (1, 2))
    assert differences(old, new) == ["values.a differs"]
