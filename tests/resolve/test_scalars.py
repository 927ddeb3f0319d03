"""Bare scalars: tags stay text, plain meanings pass, and a reading that loses something stops."""

import pytest

from support import edit, run
from support.deployed import exactly
from support.preview import commit, data, refusal, spec, text
from support.specs import complaints, errors, resolved, warnings

TAGS = ["1.10", "20240517", "1.0", "16", "007", "4521e10", "1234567", "9007199254740993", "0x1F"]
OBJECT = "{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}, spec: %s}"


def values_of(body, files=None):
    assert not warnings(body, files)
    return resolved(body, files)["a"]["app"]["values"]


def with_values(values, shared="{}"):
    return f"services: {{app: {{values: {values}}}}}\nshared: {shared}"


@pytest.mark.parametrize("tag", [*TAGS, "on"])
def test_a_tag_is_the_text_that_was_typed(tag):
    assert values_of(with_values(f"{{image: {{tag: {tag}}}}}")) == {"image": {"tag": tag}}


@pytest.mark.parametrize(
    "values",
    [
        "{imageTag: %s}",
        "{global: {image_tag: %s}}",
        "{images: {api: {tag: %s}}}",
        "{sidecarImage: {version: %s}}",
        "{proxy: {repository: envoy, tag: %s}}",
        "{sidecars: [{image: envoy, tag: %s}]}",
        "{parameters: [{name: image.tag, value: %s}]}",
    ],
)
def test_each_form_of_tag_is_text(values):
    assert values_of(with_values(values % "1.10")) == values_of(with_values(values % "'1.10'"))


@pytest.mark.parametrize(
    "service",
    [
        "{valuesFiles: [v.yaml]}",
        "{values: !include v.yaml}",
        "{values: {image: {tag: a}}, overrides: {a: {values: {image: {tag: 1.10}}}}}",
        "{values: {image: {tag: << shared.release >>}}}",
        "{values: {image: << shared.picture >>}}",
        "{values: {image: {tag: << shared.absent | default(1.10) >>}}}",
        "{values: {image: {tag: << shared.all | last >>}}}",
        "{values: {image: {tag: *release}}}",
    ],
)
def test_a_tag_is_text_wherever_it_comes_from(service):
    shared = "shared: {release: &release 1.10, picture: {tag: 1.10}, all: [1.9, 1.10]}"
    body = f"{shared}\nservices: {{app: {service}}}"
    assert values_of(body, {"v.yaml": "image: {tag: 1.10}"}) == {"image": {"tag": "1.10"}}


def test_a_tag_is_known_by_a_repository_of_another_layer():
    service = "{values: {db: {repository: pg}}, overrides: {a: {values: {db: {tag: 14.10}}}}}"
    assert values_of(f"services: {{app: {service}}}")["db"]["tag"] == "14.10"


def test_a_tag_is_text_in_manifests_options_and_json():
    body = """
        shared: {config: {image: {tag: 1.10}}}
        services:
          app:
            values: {json: << shared.config | to_json >>}
            manifests: m.yaml
            fleet: {helm: {values: {image: {tag: 1.20}}}}
    """
    app = resolved(body, {"m.yaml": OBJECT % "{image: {tag: 1.30}}"})["a"]["app"]
    assert app["values"] == {"json": '{"image":{"tag":"1.10"}}'}
    assert app["fleet"]["helm"]["values"] == {"image": {"tag": "1.20"}}
    assert app["manifests"][0]["spec"] == {"image": {"tag": "1.30"}}


def test_a_switch_or_a_number_that_is_meant_does_not_become_text():
    values = "{useImageTag: no, image: {tag: false, digest: null}, vlan: {tag: 100}}"
    wanted = {"useImageTag": False, "image": {"tag": False, "digest": None}, "vlan": {"tag": 100}}
    assert exactly(values_of(with_values(values))) == exactly(wanted)
    meant = "services: {app: {values: {image: {version: 2}}}}  # gitopsmith: allow-number"
    assert values_of(meant) == {"image": {"version": 2}}


@pytest.mark.parametrize(
    ("key", "typed", "reading"),
    [
        ("version", "1.10", "1.1"),
        ("appVersion", "1.0", "1"),
        ("kubeVersion", "0.10", "0.1"),
        ("python", "3.10", "3.1"),
        ("zip", "01234", "668"),
        ("agent", "007", "7"),
        ("extension", "0644", "420"),
        ("UMASK", "022", "18"),
        ("FILE_MODE", "0644", "420"),
        ("mode", "0999", "999"),
        ("from", "4521e10", "45210000000000"),
        ("from", "1234e56", "1.234e+59"),
        ("day", "2024_05_17", "20240517"),
        ("contact", "+4712345678", "4712345678"),
        ("seed", "9007199254740993", "9007199254740992.0"),
        ("vendorId", "0x10de", "4318"),
        ("market", "NO", "false"),
        ("language", "no", "false"),
        ("axis", "y", "true"),
        ("updateMode", "Off", "false"),
        ("logLevel", "OFF", "false"),
    ],
)
def test_a_reading_that_loses_something_is_refused_with_both_ways_out(key, typed, reading):
    said = errors(with_values(f"{{{key}: {typed}}}"))
    assert f"error: Helm reads {typed} as {reading}\n" in said
    assert f'write "{typed}" to keep it as text, or {reading} if that is meant' in said
    assert values_of(with_values(f'{{{key}: "{typed}"}}')) == {key: typed}
    assert not isinstance(values_of(with_values(f"{{{key}: {reading}}}"))[key], str)


@pytest.mark.parametrize(
    ("key", "typed", "reading"),
    [
        ("tls", "yes", True),
        ("tls", "Off", False),
        ("enabled", "NO", False),
        ("usePassword", "yes", True),
        ("debugMode", "off", False),
        ("tls", "True", True),
        ("mode", "0644", 420),
        ("defaultMode", "0o755", 493),
        ("dir_mode", "02775", 1533),
        ("mask", "0xFF", 255),
        ("share", "0.50", 0.5),
        ("share", ".5", 0.5),
        ("replicas", "2.0", 2),
        ("cpu", "1.50", 1.5),
        ("histogram_buckets", "[4.10]", [4.1]),
        ("memory", "129e6", 129_000_000),
        ("epsilon", "1.5e-3", 0.0015),
        ("expiration", "600_000_000.0", 600_000_000),
        ("offset", "+2", 2),
        ("runAsUser", "1000660000", 1000660000),
        ("chat_id", "-1001234567890", -1001234567890),
        ("version", "1.5", 1.5),
    ],
)
def test_a_scalar_with_one_plain_meaning_passes_in_silence(key, typed, reading):
    assert exactly(values_of(with_values(f"{{{key}: {typed}}}"))) == exactly({key: reading})


def test_a_long_id_is_refused_where_a_chart_would_print_it():
    body = "services: {app: {values: {accountId: 123456789012}}}"
    assert "which a chart prints with an exponent" in errors(body)
    assert values_of(f"{body}  # gitopsmith: allow-number") == {"accountId": 123456789012}
    files = {"m.yaml": OBJECT % "{accountId: 123456789012}"}
    assert not complaints("services: {app: {manifests: m.yaml}}", files)


@pytest.mark.parametrize(
    ("service", "shared"),
    [
        ("{values: {a: << shared.v >>}}", "{v: 1.10}"),
        ("{values: {a: << shared.v >>}}", "{v: {deep: [1.10]}}"),
        ("{values: {a: << shared.v | to_yaml >>}}", "{v: {deep: 1.10}}"),
        ("{values: {a: << shared.v | int >>}}", "{v: 010}"),
        ("{values: {host: app.<< shared.v >>.example.com}}", "{v: NO}"),
        ("{values: {a: << shared.v | join >>}}", "{v: [SE, NO]}"),
        ("{values: {country: << shared.v >>}}", "{v: no}"),
        ("{labels: << shared.v >>}", "{v: {market: NO}}"),
        ("{manifests: m.yaml}", "{v: 1.10}"),
        ("{fleet: {helm: {values: {a: << shared.v >>}}}}", "{v: 1.10}"),
        ("{secrets: {store: s, keys: {k: v}, spec: {a: << shared.v >>}}}", "{v: 1.10}"),
        ("{values: {a: << shared.v >>}}", "{v: {on: push}}"),
        ("{forEach: << shared.v >>}", "{v: {no: {}}}"),
    ],
)
def test_the_error_stands_where_the_scalar_is_written(service, shared):
    body = f"services: {{app: {service}}}\nshared: {shared}"
    said = errors(body, {"m.yaml": OBJECT % "{a: << shared.v >>}"})
    assert said.startswith("gitopsmith.yaml:2:") and said.count("error: Helm reads") == 1


@pytest.mark.parametrize(
    ("service", "wanted"),
    [
        ("{}", {}),
        ("{values: {a: v<< shared.v >>, b: '<< shared.zip >>'}}", {"a": "v1.10", "b": "01234"}),
        ("{values: {a: << shared.v | string >>}}", {"a": "1.10"}),
        ("{values: {a: << shared.map.on >>}}", {"a": 1}),
        ("{values: {a: 1.10}, overrides: {a: {values: {a: 2}}}}", {"a": 2}),
        ("{overrides: {nobody: {values: {a: NO}}}}", {}),
        ("{argocd: {info: [{name: a, value: 1.10}]}}", {}),
    ],
)
def test_a_scalar_that_reaches_no_cluster_as_it_is_read_is_harmless(service, wanted):
    shared = "shared: {v: 1.10, zip: 01234, country: NO, map: {on: 1}}"
    assert values_of(f"{shared}\ngroups: {{nobody: }}\nservices: {{app: {service}}}") == wanted


def test_a_key_that_helm_reads_as_another_is_refused_through_a_merge():
    service = "{values: {at: {x: 0, y: 1}}, overrides: {a: {values: {at: {x: 2}}}}}"
    said = errors(f"services: {{app: {service}}}")
    assert "1:38: error: Helm reads the key y as true" in said
    assert values_of(with_values("{8080: a, True: b}")) == {"8080": "a", "true": "b"}


def test_a_number_in_a_text_field_of_a_manifest_gets_one_error():
    manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {version: 1.10}}"
    said = errors("services: {app: {manifests: m.yaml}}", {"m.yaml": manifest})
    assert said.count("error:") == 1 and "put it in quotes" in said


@pytest.mark.parametrize("tag", ["1.10", "20240517"])
def test_a_local_charts_own_tag_is_refused_unless_the_spec_replaces_it(tag):
    def about(default, values="{}"):
        files = {"c/Chart.yaml": "name: c", "c/values.yaml": f"image:\n  tag: {default}"}
        return complaints(f"services: {{app: {{chart: {{path: c}}, values: {values}}}}}", files)

    assert about(tag).startswith(f"c/values.yaml:2:8: error: Helm reads the tag {tag} as a number")
    assert not about(tag, "{image: {tag: v2}}")
    assert not about(f'"{tag}"')
    assert not about("16")


def test_promote_moves_a_bare_tag_as_it_was_typed(tmp_path):
    body = """
        clusters: {a: , b: }
        services:
          app:
            values: {image: {tag: 1.9}}
            overrides: {a: {values: {image: {tag: 1.10}}}}
    """
    run("generate", "-f", spec(tmp_path, body))
    run("promote", "-f", tmp_path, "--from", "a", "--to", "b")
    assert data(tmp_path, "show")["b"]["app"]["values"] == {"image": {"tag": "1.10"}}


def test_a_commit_with_mistakes_still_opens_as_the_past(tmp_path):
    mistakes = "version: 1.10, on: a, text: << domain >>, image.tag: b"
    commit(spec(tmp_path, with_values(f"{{image: {{tag: v1}}, {mistakes}}}")))
    assert refusal(tmp_path, "generate").count("error:") == 4
    edit(tmp_path / "gitopsmith.yaml", f"v1}}, {mistakes}", 'v2}, version: "1.10"')
    assert 'values.version: 1.1 -> "1.10"' in text(tmp_path, "diff")
    run("generate", "-f", tmp_path)
    run("rollback", "-f", commit(tmp_path), "app", "--on", "a")
    assert data(tmp_path, "show")["a"]["app"]["values"]["image"] == {"tag": "v1"}
