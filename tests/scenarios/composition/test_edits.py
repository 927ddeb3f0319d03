"""`set` and `promote` on specs with templates, instances and tags."""

import pytest

from support.editing import Repo

ENV = "[{name: LOG, value: info}, {name: MODE, value: a}]"


def test_set_writes_into_the_service_and_never_into_a_template(tmp_path):
    text = """
        templates:
          web: {valuesFiles: web.yaml}
        services:
          api:
            extends: web
    """
    repo = Repo(tmp_path, text, {"web.yaml": "replicas: 1\n"})
    repo.edit("set", "api", "values.replicas=2")
    assert repo.diff == {"gitopsmith.yaml": ["+     values:", "+       replicas: 2"]}


def test_set_names_a_templates_override_that_stands_in_the_way(tmp_path):
    text = """
        templates:
          web: {overrides: {production+eu: {values: {replicas: 3}}}}
        services:
          api: {extends: web}
    """
    repo = Repo(tmp_path, text)
    said = repo.edit("set", "api", "values.replicas=2").stderr
    assert "eu+production overrides values.replicas" in said
    repo.edit("set", "api", "values.replicas=4", "--on", "eu+production")
    assert "overrides: {production+eu: {values: {replicas: 4}}}" in repo.diff["gitopsmith.yaml"][1]
    repo.edit("set", "api", "values.replicas=5", "--on", "eu+production")
    assert [each["replicas"] for each in repo.gets("api").values()] == [2, 5, 2]


def test_a_named_item_of_a_lower_list_is_patched_and_not_copied(tmp_path):
    repo = Repo(tmp_path, f"services:\n  api:\n    values:\n      env: {ENV}\n")
    repo.edit("set", "api", "values.env[-1].value=b", "--on", "staging")
    assert repo.diff["gitopsmith.yaml"][-1] == "+           env: !merge [{name: MODE, value: b}]"
    repo.edit("set", "api", "values.env[0].value=debug", "values.env[1].value=c", "--on", "staging")
    merged = "env: !merge [{name: MODE, value: c}, {name: LOG, value: debug}]"
    assert repo.diff["gitopsmith.yaml"][-1].endswith(merged)
    assert [each["value"] for each in repo.gets("api")["staging"]["env"]] == ["debug", "c"]


@pytest.mark.parametrize(
    ("before", "argument", "after"),
    [
        (
            "env: !merge  # why\n  - name: MODE  # mine\n    value: b",
            "env[1].value=c",
            "env: !merge  # why\n  - name: MODE  # mine\n    value: c",
        ),
        (
            "env: !merge\n  - name: MODE\n    value: b  # mine",
            "env[0].value=c",
            "env: !merge\n  - name: MODE\n    value: b  # mine\n  - name: LOG\n    value: c",
        ),
        (
            "env: !merge\n- !unset {name: LOG}",
            "env[0].value=c",
            "env: !merge\n- !unset {name: LOG}\n- {name: MODE, value: c}",
        ),
        ("env: !merge []", "env[0].value=c", "env: !merge [{name: LOG, value: c}]"),
        ("env: !append [{name: M}]", "env[2].value=c", "env: !append [{name: M, value: c}]"),
        ("hosts: !append [b, c]  # why", "hosts[-1]=d", "hosts: !append [b, d]  # why"),
        ("x: 1", "env[0]:={name: LOG}", "x: 1\nenv: !merge [!replace {name: LOG}]"),
        ("x: 1", "hosts[0]=b", "x: 1\nhosts: [b]"),
        ("m: !replace {b: 1}", "m.c=2", "m: !replace {b: 1, c: 2}"),
        ("m: !replace\n  b: 1  # why", "m.b=2", "m: !replace\n  b: 2  # why"),
        ("m: !replace {b: 1}", "m:={c: 2}", "m: !replace {c: 2}"),
        ("m: !unset  # why", "m.c=2", "m: !replace {c: 2}  # why"),
        ("m: {a: !unset, z: !unset}", "m.c=2", "m: {a: !unset, z: !unset, c: 2}"),
        ("m: {a: !unset}", "m.a=2", "m: {a: 2}"),
        ("x: !file t.txt  # why", "x=t.txt", "x: t.txt  # why"),
    ],
)
def test_set_keeps_tags_and_comments(tmp_path, before, argument, after):
    def spec(own):
        indented = "".join(f"          {line}\n" for line in own.split("\n"))
        lower = f"    values: {{env: {ENV}, hosts: [a], m: {{a: 1}}}}\n"
        return (
            f"services:\n  api:\n{lower}    overrides:\n      staging:\n        values:\n{indented}"
        )

    repo = Repo(tmp_path, spec(before), {"t.txt": "text"})
    repo.edit("set", "api", f"values.{argument}", "--on", "staging")
    assert repo.spec.read_text().endswith(spec(after))


def test_a_values_file_is_edited_at_its_own_item(tmp_path):
    text = f"""
        templates:
          web: {{values: {{env: {ENV}}}}}
        services:
          api: {{extends: web, valuesFiles: api.yaml}}
    """
    repo = Repo(tmp_path, text, {"api.yaml": "env: !merge [{name: MODE, value: b}]\n"})
    repo.edit("set", "api", "values.env[1].value=c")
    assert (tmp_path / "api.yaml").read_text() == "env: !merge [{name: MODE, value: c}]\n"


def test_included_data_is_never_edited(tmp_path):
    repo = Repo(tmp_path, "services:\n  api: {values: !include tf.json}\n", {"tf.json": '{"a": 1}'})
    assert "it comes from a file" in repo.refuses("set", "api", "values.a=2")
    repo.edit("set", "api", "values.a=2", "--on", "staging")
    assert list(repo.diff) == ["gitopsmith.yaml"]


def test_an_item_that_no_tag_can_reach_is_refused(tmp_path):
    text = (
        "services:\n  api: {values: {l: [a]}, overrides: {production: {values: {l: !append [b]}}}}"
    )
    repo = Repo(tmp_path, text)
    assert "not one of those that !append adds" in repo.refuses(
        "set", "api", "values.l[0]=c", "--on", "production"
    )
    assert "several layers make up values.l" in repo.refuses(
        "set", "api", "values.l[0]=c", "--on", "prod-us"
    )


PORTAL = """
    shared:
      tenants: {acme: {tag: "1"}, globex: {tag: "2"}}
    services:
      portal:
        forEach: << shared.tenants >>
        values:
          image: {repository: portal, tag: %s}
          sidecars: [{name: proxy, image: "proxy:1"}, {name: log, image: "log:1"}]
        overrides:
          staging:
            values: %s
"""


def test_an_edit_takes_the_definition_and_says_where_an_instances_value_belongs(tmp_path):
    repo = Repo(tmp_path, PORTAL % ('"1"', "{}"))
    said = repo.edit("set", "portal", "values.image.tag=3", "--on", "staging").stdout
    assert said.count('values.image.tag: "1" -> "3"') == 2
    assert "belongs under shared.tenants.acme" in repo.refuses("set", "portal-acme", "values.a=1")
    assert "defined already" in repo.refuses("add", "service", "portal")


def test_promote_moves_all_instances_with_one_line_and_patches_a_list(tmp_path):
    staging = '{image: {tag: "3"}, sidecars: !merge [{name: log, image: "log:2"}]}'
    repo = Repo(tmp_path, PORTAL % ('"1"', staging))
    repo.edit("promote", "portal", "--from", "staging", "--to", "production")
    assert [line[1:].strip() for line in repo.diff["gitopsmith.yaml"]] == [
        "production:",
        "values:",
        "image:",
        'tag: "3"',
        "sidecars: !merge [{name: log, image: log:2}]",
    ]


def test_promote_does_not_hide_what_each_instance_has_of_its_own(tmp_path):
    repo = Repo(tmp_path, PORTAL % ("<< each.value.tag >>", '{image: {tag: "3"}}'))
    said = repo.refuses("promote", "--from", "staging", "--to", "production")
    assert "values.image.tag of portal-acme is not the same for all instances" in said
