"""An object over 256 KiB gets server-side apply."""

import json
import shutil

import pytest

from gitopsmith.engines.argocd.scan import scan
from gitopsmith.system.source import WorkTree
from support import edit, run, tree, write
from support.deployed import ECHO
from support.syncs import SPEC, sync_twice
from support.tools import ARGOCD_ON_DEMAND

KIB = 1024
BIG = "x" * 256 * KIB
MANIFESTS = "  app: {manifests: map.yaml%s}\n"
TEMPLATE_FILE = "charts/app-manifests/templates/map.yaml"


def config_map(text, name="big", annotations=None):
    metadata = {"name": name, "annotations": annotations or {}}
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": text}}
    return json.dumps(body, ensure_ascii=False)


def sync_options(text):
    return {"argocd.argoproj.io/sync-options": text}


def generate(repo, services, files, code=0):
    shutil.copytree(ECHO, repo / "echo")
    write(repo, {"gitopsmith.yaml": SPEC + services} | files)
    return run("generate", "-f", repo, code=code).stderr


def server_side(repo):
    applications = scan(WorkTree(repo)).applications
    found = {each.name for each in applications if "ServerSideApply=true" in each.sync_options}
    return found - {"p-root"}


def annotated(repo):
    """The generated files that ask for server-side apply."""
    files = tree(repo / "deploy").items()
    found = {path for path, content in files if b"ServerSideApply=true" in content}
    return found - {"bootstrap/root.yaml"}


@pytest.mark.parametrize("version", ARGOCD_ON_DEMAND)
def test_large_objects_arrive_and_so_does_one_that_grows(tmp_path, version):
    services = """\
  big: {chart: null, manifests: big.yaml}
  chart: {valuesFiles: values.yaml}
  growing: {chart: null, manifests: growing.yaml}
"""
    files = {
        "big.yaml": config_map("<" * 44 * KIB),  # JSON takes six bytes for each
        "values.yaml": f"board: {BIG}",
        "growing.yaml": config_map("x" * 254 * KIB, "growing"),
    }
    write(tmp_path, {"gitopsmith.yaml": SPEC + services} | files)
    script = """
    eventually 'get configmap big chart-echo'
    eventually 'get configmap growing -o yaml | grep -c last-applied'
    push_next
    eventually 'get configmap growing -o yaml | grep -c grown'
"""

    def grow(_):
        edit(tmp_path / "growing.yaml", "xx", "grown" * KIB)

    sync_twice(tmp_path, grow, script, version)


@pytest.mark.parametrize(
    ("manifest", "is_large"),
    [
        pytest.param(config_map(BIG), True, id="plain"),
        pytest.param(config_map("é" * 128 * KIB), True, id="two bytes each"),
        pytest.param(config_map("", annotations={"a": "x" * 128 * KIB}), True, id="counts twice"),
        pytest.param(config_map("x" * 254 * KIB), False, id="just fits"),
        pytest.param(config_map(BIG, annotations=sync_options("Replace=true")), False, id="own"),
    ],
)
def test_only_an_object_that_needs_it_gets_it(tmp_path, manifest, is_large):
    generate(tmp_path, MANIFESTS % "", {"map.yaml": manifest})
    assert annotated(tmp_path) == ({TEMPLATE_FILE} if is_large else set())


def test_the_objects_own_options_stay(tmp_path):
    manifest = config_map(BIG, annotations=sync_options("Prune=false"))
    generate(tmp_path, MANIFESTS % "", {"map.yaml": manifest})
    assert "Prune=false,ServerSideApply=true" in (tmp_path / "deploy" / TEMPLATE_FILE).read_text()


def test_an_object_is_left_alone_where_the_spec_has_turned_it_on(tmp_path):
    generate(tmp_path, MANIFESTS % ", sync: {serverSide: true}", {"map.yaml": config_map(BIG)})
    assert annotated(tmp_path) == {"apps/app.yaml"}


def test_only_the_cluster_whose_reference_is_large_gets_it(tmp_path):
    spec = SPEC.replace("{dev: }", f"{{dev: , prod: {{shared: {{text: {BIG}}}}}}}")
    files = {
        "gitopsmith.yaml": spec + MANIFESTS % "" + "shared: {text: small}",
        "map.yaml": config_map("<< shared.text >>"),
    }
    generate(tmp_path, "", files)
    assert annotated(tmp_path) == {"values/app/manifests/cluster-prod.yaml"}


TEMPLATE = "{{- if .Values.on }}\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n"
GENERATOR = "configMapGenerator: [{name: a, files: [board.json]}]"
SOURCES = {
    "crds": ("", {"echo/crds/a.yaml": config_map(BIG)}, True),
    "skipped crds": ("skipCrds: true", {"echo/crds/a.yaml": config_map(BIG)}, False),
    "small crds": ("", {"echo/crds/a.yaml": "\n---\n".join([config_map(BIG[::2])] * 3)}, False),
    "template": ("", {"echo/templates/a.yaml": f"{TEMPLATE}  a: {BIG}\n{{{{- end }}}}"}, True),
    "read file": ("", {"echo/b/a": BIG, "echo/templates/a": '{{ .Files.Glob "b/*" }}'}, True),
    "unread file": ("", {"echo/README.md": BIG}, False),
    "value": (f"values: {{boards: [{BIG}]}}", {}, True),
    "kustomized": (
        "chart: null, kustomize: k",
        {"k/kustomization.yaml": "resources: [a.yaml]", "k/a.yaml": config_map(BIG)},
        True,
    ),
    "generated": (
        "chart: null, kustomize: k",
        {"k/kustomization.yaml": GENERATOR, "k/board.json": json.dumps({"a": BIG})},
        True,
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_charts_kustomizations_and_values_count_too(tmp_path, source):
    settings, files, is_large = SOURCES[source]
    generate(tmp_path, f"  app: {{{settings}}}\n", files)
    assert server_side(tmp_path) == ({"p-app-dev"} if is_large else set())


@pytest.mark.parametrize(
    ("settings", "annotations", "way_out"),
    [
        (", sync: {serverSide: false}", {}, "set sync.serverSide to true"),
        (
            ", chart: null, argocd: {syncPolicy: {syncOptions: [ServerSideApply=false]}}",
            {},
            "from argocd.syncPolicy.syncOptions",
        ),
        (", sync: {serverSide: true}", sync_options("ServerSideApply=false"), "its annotation"),
    ],
)
def test_it_is_refused_where_it_is_turned_off(tmp_path, settings, annotations, way_out):
    files = {"map.yaml": config_map(BIG, annotations=annotations)}
    said = generate(tmp_path, MANIFESTS % settings, files, code=1)
    assert "map.yaml:1:1: error: an object over 256 KiB needs server-side apply" in said
    assert way_out in said
    assert not (tmp_path / "deploy").exists()


def test_a_template_that_may_be_switched_off_only_warns(tmp_path):
    said = generate(tmp_path, "  app: {sync: {serverSide: false}}\n", SOURCES["template"][1])
    assert "echo/templates/a.yaml: warning: an object over 256 KiB" in said
    assert server_side(tmp_path) == set()
