"""`explain` and the report follow a value through templates, instances, tags and files."""

import pytest

from support import ROOT, run
from support.preview import data, refusal, spec

EXAMPLE = ROOT / "examples/company"


def lines_of(origins):
    """The text of each line that an origin points to."""
    texts = [(EXAMPLE / each["file"]).read_text().splitlines() for each in origins]
    return [text[each["line"] - 1].strip() for text, each in zip(texts, origins, strict=True)]


@pytest.mark.parametrize(
    ("service", "key", "layer", "way"),
    [
        ("cart", "values.replicas", "templates.app.overrides.production", ["replicas: 2"]),
        ("cart", "values.env[-1].value", "templates.app.overrides.production+eu", ["!append"]),
        ("cart", "values.env[0].value", "templates.app.overrides.production", ["!merge"]),
        ("cart", "values.image.repository", "templates.app", ["registry >>", '"registry": ']),
        (
            "portal-acme",
            "values.env[2].value",
            "services.portal",
            ["each.value.plan", "forEach", "acme: {plan: gold}"],
        ),
        (
            "gateway",
            'values.files["nginx.conf"]',
            "services.gateway",
            ["!template", "server {", "domain:"],
        ),
    ],
)
def test_each_step_has_its_file_and_line(service, key, layer, way):
    origins = data(EXAMPLE, "explain", service, key, "--cluster=prod-eu")["origins"]
    assert origins[0]["layer"] == layer
    for word, line in zip(way, lines_of(origins)[: len(way)], strict=True):
        assert word in line


def test_an_item_that_merge_changes_shows_what_it_overrode():
    found = data(EXAMPLE, "explain", "cart", "values.env[0].value", "--cluster=prod-eu")
    assert lines_of(found["overridden"]) == ["- {name: LOG_LEVEL, value: debug}"]


def test_a_key_that_is_gone_names_the_tag(tmp_path):
    spec(
        tmp_path, "services:\n  app:\n    values: {k: 1}\n    overrides: {a: {values: {k: !unset}}}"
    )
    said = refusal(tmp_path, "explain", "app", "values.k")
    assert "!unset" in said
    assert "gitopsmith.yaml:4" in said


def test_the_users_of_a_tenant_are_its_instances():
    users = data(EXAMPLE, "explain", "shared.tenants.acme.plan")["users"]
    assert users == {"prod-eu": {"portal-acme": ["values.env.2.value"]}}


def test_the_report_lists_instances_and_their_origins(tmp_path):
    run("report", "-f", EXAMPLE, "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for word in ("portal-acme", "templates.app.overrides.production+eu", "gateway.conf"):
        assert word in page
