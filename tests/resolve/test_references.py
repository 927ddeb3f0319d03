import pytest

from support.deployed import exactly
from support.specs import errors, resolved, warnings

SHARED = """
shared:
  port: 1883
  tag: 1.10
  flag: yes
  word: Hello
  nothing: null
  hosts: [a, b]
  map: {"a.b/c": 1, on: 2}
  sizes: {"a.b/c": 1, "on": 2}
  looks: \\<< shared.port >>
  image: acme/<< service.name >>
services:
  other: {namespace: ns-<< cluster.name >>, values: {deep: {port: << shared.port >>}}}
  app:
    values:
      x: %s
"""


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("<< shared.port >>", 1883),
        ("<<shared.port>>", 1883),
        ('"<< shared.port >>"', "1883"),
        ('"<< shared.port | typed >>"', 1883),
        ("|-\n        << shared.port >>", "1883"),
        ("v<< shared.tag >>-<< shared.flag >>", "v1.10-true"),
        ("<< shared.nothing >>", None),
        ("<< shared.hosts >>", ["a", "b"]),
        ("<< shared.hosts[0] >><< shared.hosts.1 >><< shared.hosts[-1] >>", "abb"),
        ('<< shared.map["a.b/c"] >>', 1),
        ("<< shared.map.on >>", 2),
        ("<< shared.looks >>", "<< shared.port >>"),
        ("\\\\<< shared.port >>", "\\1883"),
        (
            "cat <<EOF >> log; 1 << 3 >> 1",
            "cat <<EOF >> log; 1 << 3 >> 1",
        ),
        ("{<< shared.word >>: 1}", {"Hello": 1}),
        ("<< project.name >>/<< project.branch >>/<< cluster.target >>", "p/main/a"),
        ("<< service.namespace >>/<< service.release >>/<< service.secret >>", "p/app/app-secrets"),
        ("<< shared.image >>", "acme/app"),
        ("<< services.other.namespace >>", "ns-a"),
        ("<< services.other.values.deep >>", {"port": 1883}),
        ("<< shared.absent | default(8) >>", 8),
        ("<< shared.absent | default(1.10) | string >>", "1.10"),
        ("<< shared.absent | default(shared.hosts) >>", ["a", "b"]),
        ("<< shared.port | default(shared.absent) >>", 1883),
        ("<< shared.nothing | default(8) >>", None),
        ("<< shared.absent.deeper | default([]) >>", []),
        ("<< shared.flag | string | upper >>", "TRUE"),
        ("<< shared.port | string | int >>", 1883),
        ('<< shared.word | lower | replace("l", ">>") >>', "he>>>>o"),
        (
            '<< shared.hosts | concat([true, 1.10], shared.hosts) | join("/") >>',
            "a/b/true/1.10/a/b",
        ),
        ("<< shared.sizes | to_json >>", '{"a.b/c":1,"on":2}'),
        ("<< shared.hosts | to_yaml | indent(2) >>", "- a\n  - b"),
        ("<< shared.word | b64encode >>", "SGVsbG8="),
        ('<< shared.word | split("l") | last >>', "o"),
        ("<< shared.hosts | first | trim | length >>", 1),
        ("<< shared.port | sha256 | length >>", 64),
    ],
)
def test_a_reference_gives(written, value):
    assert exactly(resolved(SHARED % written)["a"]["app"]["values"]["x"]) == exactly(value)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("<< shared.prot >>", "did you mean shared.port?"),
        ("<< shard.port >>", "did you mean shared?"),
        ("<< shared.port.x >>", "shared.port is a number"),
        ("<< shared.hosts[2] >>", "a list of length 2"),
        ("a << shared.map >>", "a map cannot be part of text"),
        ('"<< shared.nothing >>"', "`| to_json`"),
        ("<< shared.tag | int >>", "1.10 is not an integer"),
        ("<< shared.flag | int >>", "is not an integer"),
        ("<< shared.port | uper >>", "did you mean upper?"),
        ("<< shared.port | random >>", "unknown filter random"),
        ("<< shared.port | replace >>", "at least 2 arguments"),
        ("<< shared.absent | upper | default(1) >>", "must be the first filter"),
        ("a << shared.port | typed >>", "stands alone"),
        ("<< shared.port", "not complete"),
        ("<< shared.port.__class__ >>", "is not defined"),
        ("<< shared.absent | default(word) >>", "put word in quotes"),
        ("<< services.app.values.x >>", "cycle: services.app.values.x -> services.app.values.x"),
        ("<< services.othr.release >>", "did you mean services.other.release?"),
        ("{{ .Values.x }}", "put the whole value in quotes"),
        ("{Hello: 1, << shared.word >>: 2}", "duplicate key Hello"),
    ],
)
def test_a_wrong_reference_is_explained(written, message):
    assert message in errors(SHARED % written)


def test_a_shared_value_is_built_from_the_clusters_final_ones():
    found = resolved("""
        shared: {mqtt: {port: 1, url: "x:<< shared.mqtt.port >>"}, name: << service.name >>}
        clusters: {a: , b: {shared: {mqtt: {port: 2}}}}
        services:
          one: &same {values: {url: << shared.mqtt.url >>, name: << shared.name >>}}
          two: *same
    """)
    assert {(c, s): tuple(found[c][s]["values"].values()) for c in found for s in found[c]} == {
        ("a", "one"): ("x:1", "one"),
        ("a", "two"): ("x:1", "two"),
        ("b", "one"): ("x:2", "one"),
        ("b", "two"): ("x:2", "two"),
    }


def test_a_service_that_is_elsewhere_is_undefined_here():
    spec = "clusters: {a: , b: }\nservices: {db: {only: [a]}, app: {values: {x: '%s'}}}"
    assert "db is not deployed there" in errors(spec % "<< services.db.release >>")
    found = resolved(spec % '<< services.db.release | default("none") >>')
    assert [found[each]["app"]["values"]["x"] for each in "ab"] == ["db", "none"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("values: {x: << live.name | upper >>}", "only `default` can apply"),
        ("values: {<< live.name >>: 1}", "a key cannot hold a live value"),
        ("values: {x: << live.labels.a | default(shared.b) >>}", "shared.b is not defined"),
        ("values: {x: << live.labels.a.b >>}", "is not a live value"),
        ("values: {x: << cluster.target >>}", "use live.name"),
        ("namespace: << live.name >>", "namespace cannot hold a live value"),
        ("valuesFiles: [<< live.name >>.yaml]", "a path cannot hold a live value"),
    ],
)
def test_live_values_are_refused_where_no_engine_could_fill_them(setting, message):
    assert message in errors(
        f"clusters: {{a: {{selector: {{}}}}}}\nservices: {{app: {{{setting}}}}}"
    )


def test_text_fields_take_what_was_typed_without_a_warning():
    spec = "services: {app: {chart: {version: 1.10}, release: 007, namespaceLabels: {on: no}}}"
    found = resolved(spec)["a"]["app"]
    assert (found["chart"]["version"], found["release"]) == ("1.10", "007")
    assert found["namespaceLabels"] == {"on": "no"}
    assert not warnings(spec)


def test_a_character_that_no_engine_deploys_warns():
    found = warnings('services: {app: {values: {"k\\x7f": "a\\x86", fine: "\\e\\t\\n"}}}')
    assert [each[:4] for each in found.split("holds U+")[1:]] == ["007F", "0086"]
