"""Each likely mistake stops a run, and the comment that its error names lets it through."""

import re

import pytest

from support import run
from support.preview import spec
from support.specs import complaints, errors, resolved, warnings

THING = "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: %s}"
NEVER = "{matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}"
FILES = {
    "thing.yaml": THING % 1,
    "twice.yaml": f"{THING % 1}\n---\n{THING % 2}",
    "pod.yaml": THING % "{containers: [{args: [1]}]}",
    "page.txt": "one\n{{ shared.port }}",
}


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("literal", "services: {app: {values: {a: << domain >>}}}"),
        ("literal", "services:\n  app:\n    values:\n      a: |\n        b\n        ${shared.c}"),
        ("literal", "services: {app: {values: {a: !template page.txt}}}"),
        (
            "unused",
            "shared: {host: a}\nclusters: {a: {shared: {hostname: b}}}\n"
            "services: {app: {values: {a: << shared.host >>}}}",
        ),
        ("unused", "services: {app: {chart: null, manifests: thing.yaml, values: {a: 1}}}"),
        (
            "undefined",
            "shared: {ports: 1}\nservices: {app: {values: {a: << shared.port | default(2) >>}}}",
        ),
        ("overrides-value", "services: {app: {values: {overrides: {a: {x: 1}}}}}"),
        ("dotted-key", "services: {app: {values: {image.tag: v2}}}"),
        ("dotted-key", "services: {app: {valuesFiles: thing.yaml, values: {metadata.name: b}}}"),
        (
            "list-index",
            "services: {app: {values: {a: [1]}, overrides: {a: {values: {a: {0: 2}}}}}}",
        ),
        ("left-out", "services: {app: {only: [], overrides: {a: {enabled: true}}}}"),
        ("no-cluster", f"clusters: {{a: {{selector: {NEVER}}}}}"),
        ("duplicate-object", "services: {app: {manifests: twice.yaml}}"),
        ("shared-object", "services: {one: {manifests: thing.yaml}, two: {manifests: thing.yaml}}"),
        ("no-keys", "services: {app: {secrets: {store: s, spec: {refreshInterval: 5m}}}}"),
        ("control-character", 'services: {app: {values: {a: "b\\x85"}}}'),
        ("number", "services: {app: {manifests: pod.yaml}}"),
    ],
)
@pytest.mark.parametrize("form", ["{line}  {comment}", "{comment}\n# why\n{line}"])
def test_the_comment_that_the_error_names_lets_it_through(kind, body, form):
    said = errors(body, FILES)
    file, number = re.match(r"(.*?):(\d+):\d+: error", said).groups()
    pattern = r"add this comment to (?:this line|line (\d+)(?: of (\S+))?): (.*)"
    other_number, other_file, comment = re.search(pattern, said).groups()
    assert comment == f"# gitopsmith: allow-{kind}"

    def with_comment(text):
        files = FILES | {"gitopsmith.yaml": body}
        lines = files[other_file or file].split("\n")
        index = int(other_number or number) - 1
        lines[index] = form.format(line=lines[index], comment=text)
        files[other_file or file] = "\n".join(lines)
        return complaints(files.pop("gitopsmith.yaml"), files)

    assert not with_comment(comment)
    assert not with_comment(f"# gitopsmith: allow-other, allow-{kind}")
    assert with_comment(f"{comment}s")


def test_a_comment_after_the_line_above_is_not_for_this_one():
    values = "a: << one >>  # gitopsmith: allow-literal\nb: << two >>"
    assert errors("services: {app: {valuesFiles: v}}", {"v": values}).startswith("v:2:")


@pytest.mark.parametrize(
    "service",
    [
        "{values: {}}",
        "{values: {a: 1}, overrides: {b: {chart: {url: 'https://example.com/c.tgz'}}}}",
        "{values: {a: 1}, overrides: {b: {manifests: reads.yaml}}}",
    ],
)
def test_values_that_some_cluster_reads_are_no_mistake_on_the_others(service):
    body = "defaults: {manifests: thing.yaml}\nclusters: {a: , b: }\n"
    files = FILES | {"reads.yaml": THING % "<< services.app.values.a >>"}
    assert not complaints(f"{body}services: {{app: {service}}}", files)


def test_an_unused_shared_key_that_is_only_related_to_a_used_one_passes():
    assert not complaints("""
        shared: {dbPort: 1, version: 2}
        clusters: {a: {shared: {dbHost: db, region: eu}}}
        services: {app: {values: {a: << shared.dbPort >>, b: << shared.version >>}}}
    """)


def test_an_edit_of_one_service_knows_that_another_uses_a_value(tmp_path):
    body = """
        shared: {apiHost: a}
        clusters: {a: {shared: {appHost: b}}}
        services:
          api: {values: {host: << shared.apiHost >>}}
          app: {values: {host: << shared.appHost >>}}
    """
    run("generate", "-f", spec(tmp_path, body))
    assert not re.search("error|warning", run("set", "-f", tmp_path, "api", "values.a=1").output)


def test_a_folder_whose_files_are_no_manifests_is_refused_unless_it_is_optional():
    body, files = "services: {app: {manifests: [%s]}}", {"m/app.yaml.tpl": THING % 1}
    assert "rename m/app.yaml.tpl, or write {path: m, optional: true}" in errors(body % "m", files)
    assert not warnings(body % "{path: m, optional: true}", files)
    assert resolved(body % "m", {"m/README.md": "later"})["a"]["app"]["manifests"] == []


def test_a_canary_stage_after_a_wider_one_is_refused():
    body = "groups: {all: , none: }\nclusters: {a: {groups: [all]}, b: {groups: [all]}}\nstages: "
    assert "list it before all" in errors(f"{body}[all, a]")
    assert not warnings(f"{body}[a, all]")
    assert "the stage none has no cluster" in warnings(f"{body}[none, all]")
    assert "the stage all has no cluster" in warnings(f"{body}[a, b, all]")
