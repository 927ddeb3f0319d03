"""Each Fleet rule finds a wrong repo and accepts its mended twin."""

import json
import random

import pytest

from gitopsmith.engines.fleet import lint
from gitopsmith.engines.fleet.scan import scan
from gitopsmith.inventory import read_inventory
from gitopsmith.lint.run import select
from gitopsmith.source import WorkTree
from support import write
from support.tools import fleet_cluster

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\n"
OTHER = MAP.replace("settings", "other")
ROLE = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: read}\n"
KUSTOMIZATION = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"
REMOTE = "helm:\n  repo: https://charts.example.com\n  chart: app\n  version: 1.2.3\n"
CHART = {"a/Chart.yaml": "name: a\n", "a/templates/x.yaml": "a: {{ .Values.a }}\n{{- end }}"}
PROD = "clusterSelector: {matchLabels: {env: prod}}"
PROD_EU = "clusterSelector: {matchLabels: {env: prod, region: eu}}"


def gitrepo(spec="paths: [a]", targets="[{clusterSelector: {}}]", name="shop", repo="shop"):
    return (
        f"apiVersion: fleet.cattle.io/v1alpha1\nkind: GitRepo\nmetadata: {{name: {name}}}\nspec:\n"
        f"  repo: https://git.example.com/{repo}\n  targets: {targets}\n  {spec}\n"
    )


def raw(options="", **files):
    named = {f"a/{name}.yaml": text for name, text in files.items()}
    return {"a/fleet.yaml": options, "a/map.yaml": MAP} | named


def remote(more="", **files):
    return {"a/fleet.yaml": REMOTE + more} | {f"a/{name}.yaml": x for name, x in files.items()}


def two(a, b=""):
    return raw(a) | {"b/fleet.yaml": b, "b/map.yaml": OTHER}


def customized(*entries):
    return "targetCustomizations:\n" + "".join(f"  - {{{entry}}}\n" for entry in entries)


def findings(root, files, clusters=()):
    export = "\n---\n".join(map(json.dumps, clusters)).encode()
    inventory = read_inventory(export, "clusters.yaml") if clusters else None
    return select(lint.check(scan(WorkTree(write(root, files)), inventory)))


def found(root, files, clusters=()):
    return [
        f"{each.rule.name} {each.place.file.name}:{each.place.line}"
        for each in findings(root, files, clusters)
    ]


FROM = "  valuesFrom: [{configMapKeyRef: {name: settings, key: KEY}}]\n"
AFTER_B = "dependsOn: [{name: shop-b}]\n"
BOTH = {"repo.yaml": gitrepo("paths: [a, b]")}
VALUES = "helm: {values: {a: 1}}"

# The finding, a repo that has it, and the text that mends it: (old, new) in whichever file.
TWINS = [
    ("invalid-yaml a/fleet.yaml:2", raw("helm: [\n"), "helm: [", ""),
    ("invalid-yaml a/x.yaml:1", raw(x="- a: 1\n"), "- a", "a"),
    ("invalid-yaml a/x.yaml:4", raw(x=OTHER + "data: a: b\n"), "a: b", "{a: b}"),
    ("duplicate-key a/fleet.yaml:2", raw("paused: true\npaused: false"), "paused: true", ""),
    ("retyped-scalar a/fleet.yaml:5", remote("  values: {tag: 1.10}"), "1.10", "'1.10'"),
    ("retyped-scalar a/fleet.yaml:5", remote("  values: {x: 1, y: 2}"), " y:", " 'y':"),
    ("retyped-scalar a/v.yaml:1", remote("  valuesFiles: [v.yaml]", v="country: NO"), "NO", "SE"),
    ("retyped-scalar a/fleet.yaml:2", raw(customized("clusterName: 007")), "007", "'007'"),
    ("name-too-long a/fleet.yaml:5", remote(f"  releaseName: b{'a' * 53}"), " ba", " a"),
    ("name-too-long a/fleet.yaml:1", raw(f"name: b{'a' * 63}"), " ba", " a"),
    ("unpinned-chart a/fleet.yaml:4", {"a/fleet.yaml": REMOTE.replace(" 1.", " ^1.")}, "^", ""),
    (
        "unpinned-chart a/fleet.yaml:1",
        {"a/fleet.yaml": "helm: {chart: oci://r.example.com:5000/app}"},
        "app}",
        "app, version: 1.0.0}",
    ),
    ("missing-path a/fleet.yaml:5", remote("  valuesFiles: [w.yaml]", v="a: 1"), "w.y", "v.y"),
    ("missing-path a/fleet.yaml:1", CHART | {"a/fleet.yaml": "helm: {chart: ./c}"}, "./c", "."),
    ("missing-path a/fleet.yaml:1", raw("kustomize: {dir: prod}"), "prod", "."),
    ("missing-path a/fleet.yaml:1", raw("yaml: {overlays: [prod]}"), "prod", ""),
    ("missing-path repo.yaml:7", raw() | {"repo.yaml": gitrepo("paths: [aa]")}, "aa", "a"),
    (
        "missing-path a/kustomization.yaml:1",
        raw(kustomization="resources: [map.yaml, b.yaml]"),
        ", b.yaml",
        "",
    ),
    (
        "template-in-manifest a/x.yaml:5",
        raw(x=OTHER + "data:\n  user: {{ .Values.user }}"),
        "{{ .Values.user }}",
        "me",
    ),
    (
        "template-in-manifest a/x.yaml:5",
        raw(x=OTHER + 'data:\n  user: "{{ .Values.user }}"'),
        ".Values.user",
        "$labels.user",
    ),
    (
        "template-in-manifest a/x.yaml:7",
        raw(x=OTHER + "data:\n  ini: |\n    a\n    b={{ quote .Release.Name }}\n"),
        "quote .Release.Name",
        ".Data.key",
    ),
    (
        "template-in-manifest a/x.yaml:1",
        raw(x="{{- if .Values.on }}\n" + OTHER),
        "{{- if .Values.on }}",
        "",
    ),
    ("failing-template a/fleet.yaml:5", remote("  values: {a: '${HOME}'}"), "${", "${`${`}"),
    ("failing-template a/fleet.yaml:5", remote("  values: {'${K}': 1}"), "${", "${`${`}"),
    (
        "failing-template a/v.yaml:1",
        remote("  disablePreProcess: false\n  valuesFiles: [v.yaml]", v="a: ${X:-y}"),
        "false",
        "true",
    ),
    (
        "failing-template a/fleet.yaml:5",
        remote("  templateValues: {a: '${ .Values.x }'}"),
        ".Values",
        ".ClusterValues",
    ),
    (
        "unexpanded-template a/fleet.yaml:5",
        remote("  values: {a: '{{ .ClusterName }}'}"),
        "{{ .ClusterName }}",
        "${ .ClusterName }",
    ),
    ("unexpanded-template a/fleet.yaml:1", raw("namespace: ${ .X }"), "${ .X }", "x"),
    (
        "unexpanded-template a/x.yaml:4",
        raw(x=OTHER + "data: {a: '${ .ClusterName }'}"),
        " .ClusterName ",
        "HOME",
    ),
    (
        "unexpanded-template a/values.yaml:1",
        CHART | {"a/fleet.yaml": "helm: {values: {b: 1}}", "a/values.yaml": "a: ${ .ClusterName }"},
        "{b: 1}",
        "{a: 1}",
    ),
    ("unknown-key a/fleet.yaml:5", remote("  valueFiles: []"), "valueFiles", "valuesFiles"),
    (
        "unknown-key repo.yaml:8",
        raw() | {"repo.yaml": gitrepo("paths: [a]\n  Branch: a")},
        "Br",
        "br",
    ),
    ("misplaced-key a/fleet.yaml:5", remote("values: {a: 1}"), "values", "  values"),
    ("wrong-type a/fleet.yaml:1", raw("labels: {a: true}"), "true", "'true'"),
    ("wrong-type a/fleet.yaml:5", remote("  valuesFiles: v.yaml", v="a: 1"), "v.yaml", "[v.yaml]"),
    ("wrong-type a/v.yaml:1", remote("  valuesFiles: [v.yaml]", v="- a: 1"), "- a", "a"),
    ("invalid-value a/fleet.yaml:5", remote("  releaseName: My_App"), "My_App", "my-app"),
    ("invalid-value a/fleet.yaml:1", raw("dependsOn: [{}]"), "[{}]", "[]"),
    (
        "invalid-value a/fleet.yaml:2",
        raw(customized("clusterSelector: {matchExpressions: [{key: a, operator: exists}]}")),
        "exists",
        "Exists",
    ),
    ("ignored-option a/fleet.yaml:3", raw("paused: true\n---\nname: a"), "---", ""),
    ("ignored-option a/fleet.yaml:5", remote("yaml: {overlays: [x]}"), "[x]", "[]"),
    ("ignored-option a/.fleetignore:1", raw() | {"a/.fleetignore": "docs/"}, "docs/", "docs/*"),
    (
        "ignored-option a/fleet.yaml:2",
        raw(customized(f"{PROD}, deleteNamespace: true")),
        "deleteNamespace",
        "keepResources",
    ),
    (
        "ignored-values a/fleet.yaml:1",
        CHART | {"a/fleet.yaml": "helm: {valuesFiles: [v.yaml]}", "a/v.yaml": "a: 1"},
        "{valuesFiles",
        "{chart: ., valuesFiles",
    ),
    (
        "ignored-values a/values.yaml:1",
        remote("  valuesFiles: []", values="a: 1"),
        "[]",
        "[values.yaml]",
    ),
    ("ignored-values a/fleet.yaml:1", raw(VALUES), VALUES, ""),
    (
        "overridden-value a/fleet.yaml:6",
        remote("  valuesFiles: [v.yaml]\n  values: {a: {b: 1}}", v="a: {b: 2}"),
        "b: 2",
        "c: 2",
    ),
    (
        "dropped-file a/fleet.yaml:1",
        CHART
        | {"a/fleet.yaml": "helm: {chart: ., valuesFiles: [../v/values.yaml]}", "a/values.yaml": ""}
        | {"v/values.yaml": "a: 1", "v/common.yaml": "a: 1"},
        "v/values",
        "v/common",
    ),
    ("undeployed-file a/map.yaml:1", raw(REMOTE), REMOTE, ""),
    ("undeployed-file a/map.yaml:1", CHART | raw() | {"a/.fleetignore": "#m*"}, "#m*", "m*"),
    ("undeployed-file a/x.yaml:5", raw(x=OTHER + "---\na: 1"), "a: 1", ""),
    ("undeployed-file a/map.yaml:1", raw(kustomization="resources: []"), "[]", "[map.yaml]"),
    (
        "undeployed-file a/overlays/x/map.yaml:1",
        raw("yaml: {overlays: []}") | {"a/overlays/x/map.yaml": MAP},
        "[]",
        "[x]",
    ),
    ("stray-manifest repo.yaml:2", raw() | {"repo.yaml": gitrepo("paths: [.]")}, "[.]", "[a]"),
    (
        "stray-manifest a/k/kustomization.yaml:1",
        {"a/fleet.yaml": "paused: false", "a/k/kustomization.yaml": KUSTOMIZATION},
        "paused: false",
        "kustomize: {dir: k}",
    ),
    ("empty-bundle a/fleet.yaml:1", {"a/fleet.yaml": "paused: false"}, "paused: false", REMOTE),
    (
        "path-leaves-bundle a/fleet.yaml:1",
        {"a/fleet.yaml": "helm: {chart: ../c}", "c/Chart.yaml": "", "a/c/Chart.yaml": ""},
        "../c",
        "c",
    ),
    (
        "path-leaves-bundle a/kustomization.yaml:1",
        raw(kustomization="resources: [map.yaml, ../base]"),
        "../base",
        "https://example.com/x.yaml",
    ),
    ("path-leaves-repo a/fleet.yaml:5", remote("  valuesFiles: [../../v.yaml]", v=""), "../", ""),
    (
        "bundle-too-large a/fleet.yaml:1",
        raw("paused: false")
        | {"a/big.bin": random.Random(0).randbytes(1_100_000), "a/.fleetignore": "#*.bin"},
        "#*",
        "*",
    ),
    (
        "unreachable-customization a/fleet.yaml:3",
        raw(customized(PROD, PROD_EU)),
        "{env: prod}",
        "{env: prod, region: us}",
    ),
    (
        "unreachable-customization a/fleet.yaml:2",
        raw(customized("name: x")),
        "{name",
        "{clusterName",
    ),
    (
        "empty-target repo.yaml:6",
        raw() | {"repo.yaml": gitrepo(targets="[{name: x}]")},
        "[{name",
        "[{clusterName",
    ),
    (
        "duplicate-target-name a/fleet.yaml:6",
        remote(customized(f"name: twin, {PROD}, {VALUES}", "name: twin, clusterName: b")),
        "twin, clusterName",
        "b, clusterName",
    ),
    (
        "duplicate-target-name a/fleet.yaml:6",
        remote(customized(f"name: prod, {PROD_EU}, {VALUES}"))
        | {"repo.yaml": gitrepo(targets=f"[{{name: prod, {PROD}}}]")},
        "- {name: prod",
        "- {name: eu",
    ),
    ("duplicate-bundle-name b/fleet.yaml:1", two("", "name: shop-a") | BOTH, "shop-a", "b"),
    (
        "duplicate-object b/map.yaml:2",
        two("", "#!") | BOTH | {"b/map.yaml": MAP},
        "#!",
        "namespace: b",
    ),
    (
        "missing-dependency a/fleet.yaml:1",
        two("dependsOn: [{name: b}]") | BOTH,
        ": b}",
        ": shop-b}",
    ),
    ("missing-dependency a/fleet.yaml:1", two("dependsOn: [{name: any-c}]"), "any-c", "any-b"),
    (
        "missing-dependency a/fleet.yaml:1",
        two("dependsOn: [{selector: {matchLabels: {app: db}}}]", "labels: {app: bd}"),
        "bd",
        "db",
    ),
    (
        "missing-dependency a/fleet.yaml:1",
        two(AFTER_B, customized(f"{PROD}, doNotDeploy: true")) | BOTH,
        "true",
        "false",
    ),
    (
        "missing-dependency a/fleet.yaml:1",
        two(
            AFTER_B + "overrideTargets: [{clusterName: eu}]", "overrideTargets: [{clusterName: us}]"
        ),
        "Name: us",
        "Name: eu",
    ),
    ("dependency-cycle a/fleet.yaml:1", two(AFTER_B, "dependsOn: [{name: shop-a}]"), AFTER_B, ""),
    ("dependency-cycle a/fleet.yaml:1", raw("dependsOn: [{selector: {}}]"), "{selector: {}}", ""),
    ("cluster-scoped-object a/fleet.yaml:1", raw("namespace: a", x=ROLE), "names", "defaultNames"),
    (
        "cluster-scoped-object a/fleet.yaml:1",
        CHART | {"a/fleet.yaml": "namespace: a", "a/templates/role.yaml": ROLE},
        ROLE,
        "{{ if .Values.rbac }}\n" + ROLE + "{{ end }}",
    ),
    (
        "stale-values-from b/fleet.yaml:5",
        raw() | {"b/fleet.yaml": REMOTE + FROM},
        "KEY",
        "app-3f9a1c2e.yaml",
    ),
    (
        "own-values-from a/fleet.yaml:2",
        CHART
        | {"a/fleet.yaml": "helm:\n" + FROM}
        | {"a/templates/map.yaml": "kind: ConfigMap\nmetadata:\n  name: settings\n"},
        "{name: settings",
        "{name: by-hand",
    ),
]


@pytest.mark.parametrize(("finding", "files", "old", "new"), TWINS, ids=[x[0] for x in TWINS])
def test_a_fault_is_found_and_its_mended_twin_is_clean(tmp_path, finding, files, old, new):
    assert found(tmp_path / "wrong", files) == [finding]
    mended = {k: v.replace(old, new) if isinstance(v, str) else v for k, v in files.items()}
    assert found(tmp_path / "mended", mended) == []


def test_every_rule_has_a_twin():
    assert {finding.split()[0] for finding, *_ in TWINS} == {rule.name for rule in lint.RULES}


SOUND = {
    "an anchor defined twice": raw("name: &n a\nlabels: {a: *n, b: &n b, c: *n}"),
    "a key that holds anchors": raw("common: &labels {a: b}\nlabels: *labels"),
    "keys in another case": raw("DefaultNamespace: a"),
    "escaped braces": raw(x=OTHER + "data: {a: '{{`{{ .Values.x }}`}}'}"),
    "braces in a comment": raw(x=OTHER + "# a: {{ .Values.x }}"),
    "values for a later Helm": raw(x=OTHER + "data: {values.yaml: 'a: {{ .Release.Name }}'}"),
    "templates without a Chart.yaml": raw(VALUES) | {"a/templates/x.yaml": "a: {{ .Values.a }}"},
    "a partial object as a patch": raw("yaml: {overlays: [x]}")
    | {"a/overlays/x/map_patch.yaml": "data: {a: b}"},
    "kustomize patches": raw(
        kustomization="resources: [map.yaml]\npatches: [{path: p.yaml}]", p="- {op: remove}"
    ),
    "YAML that is no manifest": raw(x="a: 1"),
    "JSON with a surrogate pair": raw() | {"a/x.json": '{"a": "\\ud83d\\ude00"}'},
    "scalars as they were meant": remote("  values: {enabled: yes, mode: 0644, ratio: 1.0}"),
    "a template that a file overrides": remote(
        "  valuesFiles: [v.yaml, w.yaml]", v="a: ${HOME}", w="a: 1"
    ),
    "a template across two values": remote("  values: {a: '${ $x := 1 }', b: '${ $x }'}"),
    "a version in each customization": {
        "a/fleet.yaml": "helm: {repo: https://example.com, chart: a}\n"
        + customized(f"{PROD}, helm: {{version: 1.0.0}}")
    },
    "a wide customization in AllMatches": raw(
        "targetCustomizationMode: AllMatches\n" + customized(PROD, PROD_EU)
    ),
    "a customization named after its target": remote(customized(f"name: prod, {PROD}, {VALUES}"))
    | {"repo.yaml": gitrepo(targets=f"[{{name: prod, {PROD}}}]")},
    "a dependency from another repo": raw("dependsOn: [{name: base-crds}]")
    | {"repo.yaml": gitrepo(), "base.yaml": gitrepo("paths: [crds]", name="base", repo="base")},
    "a fault outside the GitRepo's paths": two("", "helm: [") | {"repo.yaml": gitrepo()},
    "a nested bundle": raw() | {"a/b/fleet.yaml": REMOTE},
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_repo_raises_no_alarm(tmp_path, name):
    assert found(tmp_path, SOUND[name]) == []


def test_a_fault_behind_many_symlinks_is_one_finding_in_the_real_file(tmp_path):
    for site in ("eu", "us"):
        (tmp_path / site).mkdir()
        (tmp_path / site / "app").symlink_to("../a")
    files = raw("pause: true") | {"repo.yaml": gitrepo("paths: [eu/*, us/*]")}
    assert "unknown-key a/fleet.yaml:1" in (both := found(tmp_path, files))
    assert [each for each in both if not each.startswith("duplicate-object")] == both[:1]


def test_a_symlink_may_not_leave_its_bundle(tmp_path):
    write(tmp_path, raw() | {"shared.yaml": OTHER})
    (tmp_path / "a/link.yaml").symlink_to("../shared.yaml")
    assert found(tmp_path, {}) == ["path-leaves-bundle a/link.yaml:0"]
    assert found(tmp_path, {"a/.fleetignore": "link.yaml"}) == []


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"k8s": "1.29"}, []),
        ({"k8s": "1.30"}, ["retyped-scalar"]),
        ({"other": "x"}, ["failing-template"]),
        ({}, ["unexpanded-template"]),
    ],
)
def test_templates_are_run_for_each_exported_cluster(tmp_path, labels, expected):
    files = remote("  values: {version: '${ .ClusterLabels.k8s }'}")
    clusters = [fleet_cluster("fine", {"k8s": "v1"}), fleet_cluster("edge", labels)]
    result = findings(tmp_path, files, clusters)
    assert [each.rule.name for each in result] == expected
    assert all(each.message.startswith("on edge, ") for each in result)


def test_an_export_shows_where_a_dependency_is_absent(tmp_path):
    files = two(AFTER_B, f"overrideTargets: [{{{PROD}}}]") | BOTH
    prod, dev = fleet_cluster("eu", {"env": "prod"}), fleet_cluster("dev")
    assert found(tmp_path, files, [prod]) == []
    [finding] = findings(tmp_path, files, [prod, dev])
    assert "shop-b is not deployed on dev" in finding.message


def test_no_shape_of_fleet_yaml_crashes_the_rules(tmp_path):
    rng = random.Random(8)
    keys = """helm chart repo version values valuesFiles valuesFrom configMapKeyRef name key
        templateValues targetCustomizations overrideTargets clusterSelector matchExpressions
        matchLabels operator dependsOn selector kustomize dir yaml overlays namespace labels"""
    leaves = [None, "", ".", "..", "/", "x", "map.yaml", "a\\b", "${", "${ .x }", 1, True, [], {}]

    def data(depth):
        if depth == 0 or rng.random() < 0.25:
            return rng.choice(leaves)
        entries = {key: data(depth - 1) for key in rng.sample(keys.split(), 7)}
        return [entries] if rng.random() < 0.4 else entries

    for _ in range(150):
        for finding in findings(tmp_path, raw(json.dumps(data(3))), [fleet_cluster("dev")]):
            assert finding.place.file.name.startswith("a/")
