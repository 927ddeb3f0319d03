import json
import re

import jsonschema
import pytest
import yaml

from support import CASES, ROOT, copy_case, edit, run, write
from support.specs import errors, resolved


def test_an_error_has_its_place_its_reach_and_a_way_out(tmp_path):
    repo = copy_case("iot", tmp_path)
    edit(repo / "gitopsmith.yaml", "mqtt: << shared.mqtt.port >>", "mqtt: << shared.mqtt.prot >>")
    result = run("generate", "-f", repo, code=1)
    assert result.stdout == ""
    assert result.stderr.splitlines() == [
        "gitopsmith.yaml:89:15: error: shared.mqtt.prot is not defined",
        "   89 |         mqtt: << shared.mqtt.prot >>",
        "      |               ^^^^^^^^^^^^^^^^^^^^^^",
        "  in service emqx, on dev, prod-eu and prod-us",
        "  help: did you mean shared.mqtt.port?",
        "",
    ]


def test_all_errors_come_in_one_run_and_each_once(tmp_path):
    repo = copy_case("iot", tmp_path)
    spec = repo / "gitopsmith.yaml"
    edit(spec, "protect: true", "protetc: true")
    edit(spec, "dependsOn: [emqx, redis]", "dependsOn: [emqx, reddis]")
    edit(spec, "only: [dev]", "only: [dve]")
    edit(spec, "architecture: standalone", "a: << shared.x >>\n      b: << shared.z | nope >>")
    edit(spec, "  frontend:", f"  {'f' * 60}:\n    release: f")
    edit(repo / "values/telegraf.yaml", "shared.mqtt.url", "shared.mqtt.uri")
    edit(repo / "manifests/emqx/route.yaml", "kind: HTTPRoute", "kind: HTTPRoute\nkind: Again")
    output = run("generate", "-f", repo, code=1).stderr
    messages = [
        line.partition(": error: ")[2] for line in output.splitlines() if ": error: " in line
    ]
    assert messages == [
        "unknown key protetc",
        "shared.x is not defined",
        "unknown filter nope",
        "reddis is not a service",
        f"the bundle name sensors-{'f' * 60} is over Fleet's limit of 63 characters",
        "dve is not a group or a cluster",
        "duplicate key kind",
        "shared.mqtt.uri is not defined",
    ]
    assert not (repo / "deploy").exists()


def test_a_reference_deep_in_a_block_is_located():
    found = errors(
        "services:\n  app:\n    values:\n      x: |\n        a\n        b << shared.c >>"
    )
    assert found.startswith("gitopsmith.yaml:6:11: error")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("service: {}", "did you mean services?"),
        ("services: {app: {replicas: 3}}", "Helm values go under `values`"),
        ("services: {app: {overrides: {a: {replicas: 3}}}}", "Helm values go under `values`"),
        ("clusters: {a: {values: {replicas: 3}}}", "settings go under `defaults`"),
        ("services: {app: {sync: {selfheal: true}}}", "did you mean selfHeal?"),
        ("services: {app: {protect: 'yes'}}", "protect must be true or false, not text"),
        ("services: {app: {dependsOn: db}}", "dependsOn must be a list, not text"),
        ("services: {app: {overrides: {a: {only: [a]}}}}", "unknown key only"),
        ("services: {app: {overrides: {b: }}}", "b is not a group or a cluster"),
        ("services: {app: {only: << shared.x >>}}", "only cannot be a reference"),
        ("services: {app: {except: << shared.x >>}}", "except cannot be a reference"),
        ("services: {app: {overrides: << shared.x >>}}", "overrides cannot be a reference"),
        ("services: {app: {overrides: {a: << shared.x >>}}}", "overrides.a cannot be a reference"),
        ("services: {app: {fleet: {helm.valuesFrom: 1}}}", "unknown key helm.valuesFrom"),
        ("services: {app: {argocd: {source: {helm.skipTests: true}}}}", "nest it"),
        ("services: {app: {names: {chart: {release: r}}}}", "unknown key release"),
        ("services: {My_App: }", "'My_App' cannot be a name in services"),
        ("services: [app]", "services must be a map, not a list"),
        ("services: {app: {chart: {repo: 'https://me:pw@c.example.com'}}}", "no password"),
        ("services: {app: {chart: {version: --post-renderer=x}}}", "chart.version cannot be"),
        ("groups: {a: }", "a is defined twice"),
        ("clusters: {a: {groups: [g]}}", "g is not a group"),
        ("clusters: {a: {target: t, selector: {}}}", "not both"),
        ("clusters: {a: {selector: {env: prod}}}", "unknown key env"),
        ("clusters: {a: {selector: {matchExpressions: [{key: k, operator: In}]}}}", "need values"),
        ("include: [missing.yaml]", "missing.yaml does not exist"),
    ],
)
def test_a_wrong_spec_is_explained(spec, message):
    assert message in errors(spec)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the spec needs version"),
        ("version: 2\nfuture: {}", "upgrade gitopsmith"),
        ("version: 1\nproject: {name: p}", "project needs repo"),
        ("version: 1\nproject: {name: p, repo: 'git@h:r', path: .}", "a folder of its own"),
        ("version: 1\nproject: {name: p, repo: 'git@h:r', engine: argo}", "did you mean argocd?"),
    ],
)
def test_a_wrong_head_is_explained(text, message, tmp_path):
    assert message in run("show", "-f", write(tmp_path, {"gitopsmith.yaml": text}), code=1).stderr


def test_included_files_add_names_but_cannot_repeat_them():
    files = {"teams/a.yaml": "services: {one: }", "teams/deep/b.yaml": "clusters: {b: }"}
    found = resolved("include: ['teams/**/*.yaml']", files)
    assert {name: list(found[name]) for name in found} == {c: ["app", "one"] for c in "ab"}
    message = errors("include: [t.yaml]", {"t.yaml": "services: {app: }"})
    assert message.startswith("t.yaml:1:12: error: app is defined twice")


def test_anchors_merge_keys_and_x_keys_work():
    found = resolved("""
        x-base: &base {values: &v {a: 1, b: 2}}
        x-again: &v {a: 3, b: 4}
        services: {app: {<<: *base, release: r}, other: {values: {<<: *v, b: 5}}}
    """)["a"]
    assert [found[name]["values"] for name in found] == [{"a": 1, "b": 2}, {"a": 3, "b": 5}]


def test_the_schema_accepts_real_specs_and_finds_mistakes():
    schema = json.loads(run("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    examples = [ROOT / "sample-config.yaml", ROOT / "examples/company/gitopsmith.yaml"]
    for path in [*examples, *CASES.glob("*/gitopsmith.yaml")]:
        # An editor validates what follows a tag.
        validator.validate(yaml.safe_load(re.sub(" ![a-z]+", "", path.read_text())))
    spec = yaml.safe_load((CASES / "iot/gitopsmith.yaml").read_text())
    for wrong in ({"protetc": True}, {"protect": "very"}, {"overrides": {"dev": {"only": []}}}):
        assert not validator.is_valid(spec | {"services": {"app": wrong}})
    assert validator.is_valid(spec | {"services": {"app": {"protect": "<< shared.keep >>"}}})
