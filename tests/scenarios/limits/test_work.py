"""Small inputs that multiply. Each is well within the limit until its parts meet."""

import pytest
import yaml

from support.large_specs import Link, capped, chart, clusters, listed, mapped, services, spec

WORK = 500_000  # a sixtieth of the real limit
LOCAL = "chart: {path: c0}"
NAME = "'<< cluster.name >>'"
OBJECT = "---\n{apiVersion: v1, kind: A, metadata: {name: a}}\n"


def measured(shared, count=200):
    """A shared value that is worked out on every cluster, and deployed on none."""
    used = services("values: {a: '<< shared.a | length >>'}")
    return spec(f"shared: {{a: {shared}}}", clusters(count), used)


def links(folder, target, count):
    return {f"{folder}/{index}": Link(target) for index in range(count)}


def forks(make):
    """Thirty levels, each of which leads to the next one twice."""
    return {path: content for level in range(30) for path, content in make(level).items()}


MULTIPLIED = {
    "one file included often": lambda: (
        spec("include: [i/*]") | {"f": "x-a: " + listed("1", 2000)} | links("i", "../f", 100)
    ),
    "one file carried often": lambda: (
        spec(clusters(), services(LOCAL))
        | chart("c0")
        | {"f": "a" * 10**6}
        | links("c0", "../f", 20)
    ),
    "one file in many layers": lambda: (
        spec(clusters(), services("valuesFiles: [v], values: {a: null}", 100))
        | {"v": "a: " + listed("1", 2000)}
    ),
    "one file merged often": lambda: (
        spec(clusters(), services("valuesFiles: " + listed("v", 500)))
        | {"v": mapped("k#: 1", 1000)}
    ),
    "one manifest listed often": lambda: (
        spec(clusters(), services("manifests: " + listed("m.yaml", 300))) | {"m.yaml": OBJECT * 300}
    ),
    "optional files on every cluster": lambda: spec(
        clusters(200), services("valuesFiles: " + listed(f"{{path: {NAME}, optional: true}}", 200))
    ),
    "a wide map merged on every cluster": lambda: spec(
        "shared: " + mapped("k#: 1", 2000), clusters(500, "{shared: {a: 1}}"), services()
    ),
    "many groups on a cluster": lambda: spec(
        "groups: " + mapped("g#: {defaults: {values: {}}}", 1500),
        clusters(1, "{groups: " + listed("g#", 1500) + "}"),
        services(),
    ),
    "references that are never deployed": lambda: measured(listed(NAME, 500)),
    "text that is never deployed": lambda: measured("a" * 10**5 + "<< cluster.name >>"),
    "a long row of filters": lambda: measured("<< cluster.name" + " | trim" * 2000 + " >>"),
    "a long argument": lambda: measured(f"'<< cluster.name | default({listed('1', 2000)}) >>'"),
    "a long path": lambda: measured("<< shared.b" + ".b" * 5000 + " | default(1) >>"),
    "a large text hashed often": lambda: spec(
        f"shared: {{a: {'a' * 10**6}}}",
        clusters(),
        services("values: " + mapped("k#: << shared.a | sha256 >>", 100)),
    ),
    "errors on every cluster": lambda: spec(
        clusters(300), services("values: " + mapped("k#: << shared.x# >>", 300))
    ),
    "suggestions among many names": lambda: spec(
        "shared: " + mapped("key#: 1", 2000),
        clusters(),
        services("values: " + mapped("k#: << shared.kez# >>", 200)),
    ),
    "errors far into a text": lambda: spec(
        clusters(), services('values: {a: "' + "\n" * 10**5 + listed("<< shared.x# >>", 50) + '"}')
    ),
    "many cycles": lambda: spec(clusters(), services("dependsOn: [s#]", 1000)),
    "a glob of many stars": lambda: spec(f"include: ['{'**/*/' * 15}x']") | {"d/" * 40 + "f": ""},
    "a glob through forking symlinks": lambda: (
        spec("include: ['d0/**/x']")
        | forks(lambda level: links(f"d{level}", f"../d{level + 1}", 2))
    ),
    "forking chart dependencies": lambda: (
        spec(clusters(), services(LOCAL))
        | forks(lambda level: chart(f"c{level}", *((name, f"c{level + 1}") for name in "ab")))
        | chart("c30")
    ),
    "many rules for many files": lambda: (
        spec(clusters(), services(LOCAL))
        | chart("c0")
        | {"c0/.helmignore": "x*\n" * 5000}
        | {f"c0/{index}": "" for index in range(100)}
    ),
    "selectors that outrank each other": lambda: spec(
        clusters(500, "{selector: {matchLabels: {a: b#}}}"), services()
    ),
    "a large list on every cluster": lambda: spec(
        clusters(50), services(f"values: {{a: [{'a' * 10**6}, {NAME}]}}")
    ),
}


@pytest.mark.parametrize("name", MULTIPLIED)
def test_work_that_multiplies_is_stopped(tmp_path, name):
    said = capped(tmp_path, MULTIPLIED[name](), "--engine", "argocd", work=WORK)
    assert "over the limit of 500,000 steps" in said


def test_a_plain_spec_of_that_size_is_not_stopped(tmp_path):
    files = spec(clusters(200), services(f"values: {{a: {NAME}, b: {listed('1', 2000)}}}", 3))
    capped(tmp_path, files, "--engine", "argocd", work=WORK, code=0)


def test_the_errors_found_before_the_stop_are_reported(tmp_path):
    said = capped(tmp_path, MULTIPLIED["errors on every cluster"](), work=WORK)
    assert said.count("shared.x7 is not defined") == 1


@pytest.mark.parametrize(
    "text",
    [
        "ENC[" + "\n" * 10**6,
        "<<shared.a " * 300_000,
        "<< a" * 300_000,
        "\\" * 10**6 + "<<",
        "1" * 10**6 + "x",
        "-" * 10**6 + "x\xa0y",
        "ab " * 300_000 + "!",
    ],
    ids=lambda text: repr(text[:8]),
)
def test_long_repetitive_text_does_not_stall_a_pattern(tmp_path, text):
    value = text.replace("<<shared", "\\<<shared")
    files = spec(clusters(), services(f"{LOCAL}, valuesFiles: [v]")) | chart("c0")
    capped(tmp_path, files | {"c0/f": text, "v": f"a: {value}"}, "--engine", "argocd", code=0)
    assert (tmp_path / "deploy/sources/c0/f").read_text() == text


def test_short_lines_deep_in_a_map_do_not_swell_the_output(tmp_path):
    values = "{a: " * 90 + '"' + "a\\n" * 100_000 + '"' + "}" * 90
    capped(tmp_path, spec(clusters(), services(f"values: {values}")), "--engine", "argocd", code=0)
    written = (tmp_path / "deploy/values/s0/base.yaml").read_text()
    assert len(written) < 2 * len(values)
    assert yaml.load(written, yaml.CSafeLoader) == yaml.load(values, yaml.CSafeLoader)
