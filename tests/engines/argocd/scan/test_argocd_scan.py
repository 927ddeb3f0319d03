"""What a scan tells, what it admits that it cannot, and that no input breaks it."""

import copy
import json
import random

import pytest
import yaml

from gitopsmith.engines.argocd.lint import check
from gitopsmith.engines.argocd.scan import generators, scan
from gitopsmith.engines.argocd.scan.describe import as_text, describe
from gitopsmith.system.source import Memory, WorkTree

URL = "https://git.example.com/gitops.git"
SPEC = {
    "project": "default",
    "destination": {"server": "https://kubernetes.default.svc", "namespace": "web"},
    "syncPolicy": {"automated": {"prune": True}, "syncOptions": ["CreateNamespace=true"]},
    "sources": [
        {
            "repoURL": "https://charts.example.com",
            "chart": "web",
            "targetRevision": "1.0.0",
            "helm": {
                "valueFiles": ["$v/values.yaml", "values-ha.yaml"],
                "values": "b: 2",
                "parameters": [{"name": "c", "value": "3"}],
            },
        },
        {"repoURL": URL, "ref": "v"},
        {"repoURL": URL, "path": "plain", "directory": {"recurse": True}},
    ],
}
SECRET = {
    "apiVersion": "v1",
    "kind": "Secret",
    "metadata": {"name": "dev", "labels": {"argocd.argoproj.io/secret-type": "cluster"}},
    "stringData": {"name": "dev", "server": "https://dev"},
}
FILES = {"values.yaml": {"a": 1, "b": 1}, "plain/secret.yaml": SECRET}


def argocd(kind, spec):
    header = {"apiVersion": "argoproj.io/v1alpha1", "kind": kind}
    return header | {"metadata": {"name": "web"}, "spec": spec}


def application_set(*generators, name="{{ .name }}", **more):
    template = {"metadata": {"name": name}, "spec": SPEC}
    spec = {"goTemplate": True, "generators": list(generators), "template": template}
    return argocd("ApplicationSet", spec | more)


def scanned(*objects, files=FILES, **options):
    files = files | {f"{n}.yaml": each for n, each in enumerate(objects)}
    return scan(Memory({name: json.dumps(x).encode() for name, x in files.items()}), **options)


def test_a_repo_without_argocd_objects_is_falsy():
    assert not scanned({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"})
    assert not scanned({"apiVersion": "app.k8s.io/v1", "kind": "Application", "spec": SPEC})


def test_an_application_is_described_with_where_its_values_come_from():
    found = scanned(argocd("Application", SPEC))
    assert as_text(found).split("\n") == [
        "Argo CD: 1 Application and 0 ApplicationSets",
        f"  this checkout is taken to be {URL}",
        "  clusters: dev",
        "",
        "Application web  (0.yaml:1)",
        "  to: in-cluster, namespace web",
        "  sync: automatic, prune",
        "  helm: web from https://charts.example.com at 1.0.0",
        "    release: web",
        "    values: values.yaml, values-ha.yaml, values, parameters",
        "  ref: $v",
        "  directory: plain",
        "    files: plain/secret.yaml",
        "  unknown: the file values-ha.yaml is not in this checkout",
    ]
    assert describe(found)["applications"][0]["sources"][0]["values"] == {"a": 1, "b": 2, "c": 3}


def test_cluster_secrets_in_the_repo_stand_in_for_an_export():
    found = scanned(application_set({"clusters": {}}))
    assert [each.name for each in found.applications] == ["dev", "in-cluster"]


@pytest.mark.parametrize(
    ("generator", "reason"),
    [
        ({"clusters": {}}, "--clusters"),
        ({"pullRequest": {"github": {}}}, "outside the repo"),
        ({"git": {"repoURL": "https://x/y", "files": [{"path": "z"}]}}, "not this checkout"),
        ({"list": {"elements": [{"name": "random"}]}}, "uuidv4 is not supported"),
    ],
)
def test_a_generator_that_cannot_be_expanded_says_why_and_spares_the_others(generator, reason):
    name = '{{ if eq .name "random" }}{{ uuidv4 }}{{ end }}{{ .name }}'
    known = {"list": {"elements": [{"name": "a"}]}}
    [found] = describe(scanned(application_set(generator, known, name=name), files={}))[
        "applicationSets"
    ]
    assert found["applications"] == ["a"]
    assert reason in found["unknown"][0]


def test_a_matrix_past_the_limit_is_not_expanded(monkeypatch):
    monkeypatch.setattr(generators, "MAX_ROWS", 8)
    three = {"list": {"elements": [{"name": name} for name in "abc"]}}
    [found] = scanned(application_set({"matrix": {"generators": [three, three]}})).sets
    assert (found.applications, "limit of 8 rows" in found.unknown[0].message) == ([], True)


FILES_OF_ROW = "valueFiles: {{ toJson .files }}"


@pytest.mark.parametrize(
    "helm",
    [
        [FILES_OF_ROW],
        [FILES_OF_ROW, "valuesObject:", f"  {FILES_OF_ROW}"],
        ["values: |", f"  {FILES_OF_ROW}"],
        [f"# {FILES_OF_ROW}", "releaseName: web"],
        ["valuesObject:", "  one: &one", f"    {FILES_OF_ROW}", "  two: *one"],
    ],
)
def test_each_row_gets_its_own_files_wherever_a_patch_prints_them(helm):
    lists = [["$v/a.yaml", "b.yaml"], ["c.yaml"], [], ['a","b', "ü x.yaml"]]
    rows = [{"name": f"r{n}", "files": files} for n, files in enumerate(lists)]
    patch = "spec:\n  sources:\n  - helm:\n" + "".join(f"      {line}\n" for line in helm)
    found = scanned(application_set({"list": {"elements": rows}}, templatePatch=patch))
    for files, application in zip(lists, found.applications, strict=True):
        printed = json.dumps(files, separators=(",", ":"), ensure_ascii=False)
        wanted = yaml.safe_load(patch.replace("{{ toJson .files }}", printed))
        assert application.manifest["spec"]["sources"] == wanted["spec"]["sources"]


def test_the_caller_can_say_which_url_the_tree_is():
    found = scanned(argocd("Application", SPEC), repo="https://git.example.com/fork.git")
    assert [source.local for source in found.applications[0].sources] == [False] * 3


def test_a_symlinked_file_is_one_application(tmp_path):
    (tmp_path / "a.yaml").write_text(json.dumps(argocd("Application", SPEC)))
    (tmp_path / "b.yaml").symlink_to("a.yaml")
    (tmp_path / "loop").symlink_to(".")
    assert len(scan(WorkTree(tmp_path)).applications) == 1


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots(data[key])


def test_no_misshapen_object_makes_the_scan_or_the_lint_raise():
    rows = {"list": {"elements": [{"name": "a"}], "template": {"spec": {"project": "web"}}}}
    git = {"git": {"repoURL": URL, "files": [{"path": "*s.yaml"}], "values": {"v": "{{ .a }}"}}}
    both = {"matrix": {"generators": [rows, git]}}
    merge = {"merge": {"mergeKeys": ["name"], "generators": [both, {"clusters": {}}]}}
    patch = "spec: {info: [{name: {{ toJson .name }}}]}"
    project = {"sourceRepos": ["x"], "destinations": [{"name": "x", "namespace": "*"}]}
    whole = [
        argocd("Application", SPEC | {"project": "web"}),
        argocd("AppProject", project),
        application_set(merge, rows, templatePatch=patch),
    ]
    junk = [
        None,
        "",
        0,
        1.5,
        True,
        [],
        {},
        [None],
        [[]],
        {"a": None},
        "{{",
        "{{ . }}",
        "../..",
        "/",
    ]
    junk += ["[", "$", "a: b: c", "- 1", "\0", "{{ slugify 1 2 }}", "{{ toYaml . }}", "*"]
    chance, found = random.Random(8), set()
    for _ in range(400):
        objects = json.loads(json.dumps(whole))
        for holder, key in chance.sample(list(slots(objects)), 4):
            holder[key] = copy.deepcopy(chance.choice(junk))
        result = scanned(*objects)
        found |= {each.rule.name for each in check(result)}
        assert as_text(result) and json.dumps(describe(result))
    assert {"wrong-type", "broken-set", "missing-path"} <= found
