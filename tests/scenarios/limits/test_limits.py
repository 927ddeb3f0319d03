"""Each stated limit, at its real size."""

import re

import pytest

from gitopsmith.base import limits
from support import ROOT
from support.large_specs import Link, capped, chart, clusters, listed, mapped, services, spec

LOCAL = "chart: {path: c0}"
MEGABYTE = "a" * 10**6


def with_value(value, *sections):
    return spec(clusters(), *sections, services(f"values: {{a: {value}}}"))


def filtered(filters, shared=MEGABYTE):
    return with_value(f"'<< shared.a | {filters} >>'", f"shared: {{a: {shared}}}")


def ladder(rung, count, first="x"):
    """Entries a0, a1 and so on, where `@` stands for the name of the one before."""
    rungs = (rung.replace("@", f"a{at}").replace("#", f"a{at + 1}") for at in range(count))
    return f"{{a0: {first}, " + ", ".join(rungs) + "}"


def chart_chain(count):
    files = chart(f"c{count}")
    for index in range(count):
        files |= chart(f"c{index}", ("next", f"c{index + 1}"))
    return files


def empty_files(count):
    return {f"c0/{index}": "" for index in range(count)}


# For each limit: what the refusal says, and inputs that pass it.
PAST = {
    "FILE_SIZE": (
        "over the limit of 8 MiB for a file",
        lambda: spec(clusters(), services("valuesFiles: [v]")) | {"v": "#" * (8 * 2**20 + 1)},
    ),
    "FILE_DATA": (
        "the data is over the limit of 64 MiB for a file",
        lambda: with_value("[" + "1," * 4_000_000 + "]"),
    ),
    "FOLDER_FILES": (
        "over the limit of 10,000 files",
        lambda: spec(clusters(), services(LOCAL)) | empty_files(10_001),
    ),
    "NESTING": (
        "past the limit of 100 (levels|folders)",
        lambda: with_value("[" * 10**6),
        lambda: with_value("*a60", "x-a: " + ladder("#: &# [[*@]]", 60, "&a0 x")),
        lambda: filtered("default(" + "[" * 10**6),
        lambda: with_value(
            "'<< shared.a30 | typed >>'",
            "shared: " + ladder("#: " + "[" * 90 + "'<< shared.@ | typed >>'" + "]" * 90, 30),
        ),
        lambda: spec("include: ['**/x']") | {"d/" * 120 + "x": ""},
        lambda: spec("include: ['a/**/x']") | {"a/b": Link("../b"), "b/a": Link("../a")},
    ),
    "ALIAS_EXPANSION": (
        "aliases expand past the limit of 32 MiB",
        lambda: spec("x-a: " + ladder("#: &# [*@, *@, *@]", 40, "&a0 x")),
        lambda: spec("x-a: " + ladder("#: &# {<<: [*@, *@, *@]}", 40, "&a0 {a: 1}")),
    ),
    "REFERENCE_CHAIN": (
        "past the limit of 40 steps",
        lambda: with_value("<< shared.a50 >>", "shared: " + ladder("#: << shared.@ >>", 50)),
        lambda: spec(clusters(), services(LOCAL)) | chart_chain(50),
    ),
    "REFERENCE_RESULT": (
        "over the limit of 8 MiB for a reference",
        lambda: with_value(
            "<< shared.a35 >>", "shared: " + ladder("#: << shared.@ >><< shared.@ >>", 35)
        ),
        lambda: filtered('replace("a", shared.a)'),
        lambda: filtered('split("a")'),
        lambda: filtered("b64encode | " * 30 + "trim"),
        lambda: filtered("indent(999999999999)", '"a\\nb"'),
        lambda: filtered("concat(" + "shared.a, " * 20 + ")", f"[{MEGABYTE}]"),
        lambda: filtered("to_json | " * 40 + "trim", "'\"'"),
    ),
    "REFERENCE_EXPANSION": (
        "all references together expand past the limit of 128 MiB",
        lambda: with_value(listed("'<< shared.a >>#'", 200), f"shared: {{a: {MEGABYTE}}}"),
    ),
    "SETTING_LENGTH": (
        "over the limit of 2,048 characters",
        lambda: spec(clusters(), services("chart: {repo: 'https://a" + ":" * 10**6 + "'}")),
    ),
    "GROUPS": (
        "more groups than the limit of 2,000",
        lambda: spec("groups: " + mapped("g#: {}", 2001)),
    ),
    "VARIANTS": (
        "more than 256 variants",
        lambda: (
            spec(
                "groups: " + mapped("g#: {selector: {matchLabels: {k#: a}}}", 2000),
                "clusters: {all: {selector: {}}}",
                services(LOCAL + ", overrides: " + mapped("g#: {values: {a: #}}", 2000)),
            )
            | chart("c0")
        ),
    ),
    "DEPLOYMENTS": ("over the limit of 250,000", lambda: spec(clusters(501), services(count=500))),
    "ESTATE_SIZE": (
        "all deployments together are over the limit of 1024 MiB",
        lambda: spec(clusters(1100), services(f"values: {{a: {MEGABYTE}}}")),
    ),
    "OUTPUT_SIZE": (
        "the output is over the limit of 512 MiB",
        lambda: spec(clusters(), services(LOCAL, 800)) | chart("c0") | {"c0/a": "a" * 700_000},
    ),
    "OUTPUT_FILES": (
        "500,000 files",
        lambda: spec(clusters(), services(LOCAL, 501)) | chart("c0") | empty_files(1000),
    ),
    "ERRORS": (
        "stopped at the limit of 1,000 errors",
        lambda: with_value(listed("<< shared.x# >>", 5000)),
    ),
    "WORK": (
        "over the limit of 30,000,000 steps",
        lambda: spec(clusters(900), services(f"values: {{a: {MEGABYTE}<< cluster.name >>}}")),
    ),
}


@pytest.mark.parametrize(
    ("message", "files"),
    [
        pytest.param(message, files, id=f"{name}-{index}")
        for name, (message, *inputs) in PAST.items()
        for index, files in enumerate(inputs)
    ],
)
def test_input_past_a_limit_is_refused_with_the_place_and_the_limit(tmp_path, message, files):
    problems = capped(tmp_path, files()).split("\n\n")
    (refusal, *_) = (problem for problem in problems if re.search(message, problem))
    assert re.match(r"\S+: error: ", refusal)
    assert not (tmp_path / "deploy").exists()


def test_every_limit_is_tested_and_documented():
    names = set(filter(str.isupper, vars(limits))) - {"MIB", "NODE_SIZE"}
    assert names == {*PAST, "WORK_PER_DEPLOYMENT"}
    page = (ROOT / "docs/reference/limits.md").read_text()
    for size in (getattr(limits, name) for name in names):
        assert f"| {limits.spell(size) if size % limits.MIB == 0 else f'{size:,}'}" in page


def test_input_just_within_the_limits_is_generated(tmp_path):
    files = spec(
        clusters(),
        "shared: " + ladder("#: << shared.@ >>", 39),
        "groups: " + mapped("g#: {}", 2000),
        services("valuesFiles: [v], values: {a: " + "[" * 96 + "<< shared.a39 >>" + "]" * 96 + "}"),
    )
    capped(tmp_path, files | {"v": "#" * 8 * 2**20}, code=0)
    assert "- " * 96 + "x" in (tmp_path / "deploy/bundles/p-values-c0/fleet.yaml").read_text()


def test_each_deployment_allows_more_work(tmp_path):
    files = spec(clusters(100), services("values: {a: << cluster.name >>}", 30))
    capped(tmp_path, files, work=100_000, code=0)


def test_hundreds_of_clusters_may_each_get_a_few_kilobytes_by_reference(tmp_path):
    common = mapped("option#: " + "v" * 1000, 10)
    values = "values: {global: << shared.common >>, site: << shared.site >>}"
    shared = f"shared: {{common: {common}, site: {{name: << cluster.name >>}}}}"
    own = clusters(300, "{shared: {common: {number: #}}}")
    capped(tmp_path, spec(shared, own, services(values, 50)), code=0)


def test_an_estate_of_thousands_of_deployments_may_take_more_work(tmp_path):
    values = "values: " + mapped("k#: << cluster.name >>", 15)
    files = spec(clusters(300), services(values, 50))
    capped(tmp_path, files, work=3_500_000, code=0)
    assert "limit of 400,000 steps" in capped(tmp_path, files, work=100_000)
