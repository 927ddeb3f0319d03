"""`render` for a cluster that labels put in groups, and for live values on a named one."""

import pytest
import yaml

from support import run
from support.preview import refusal, spec, text

SPEC = """
    defaults: {}
    installations: {hub: {engine: argocd}, edge: {engine: fleet}}
    shared: {size: small}
    groups:
      pi: {selector: {matchLabels: {hardware: pi}}, shared: {size: tiny}}
      early: {selector: {matchLabels: {wave: "1"}}}
    clusters:
      lab: {groups: [pi], installation: edge}
      shops: {selector: {matchLabels: {kind: shop}}, installation: edge}
      kiosks: {selector: {matchLabels: {kind: kiosk}}, installation: hub}
    stages: [lab, kiosks, early, pi]
    services:
      till: {manifests: till.yaml}
      probe: {only: [early], manifests: probe.yaml}
"""
_CONFIG_MAP = "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {}}}, data: {}}}"
FILES = {
    "till.yaml": _CONFIG_MAP.format(
        "till", '{size: "<< shared.size >>", board: "<< live.labels.hardware | default(\'pc\') >>"}'
    ),
    "probe.yaml": _CONFIG_MAP.format(
        "probe", '{store: "<< live.annotations.store | default(0) >>"}'
    ),
}


@pytest.fixture
def root(tmp_path):
    return spec(tmp_path, SPEC, FILES)


def rendered(root, *flags):
    objects = yaml.safe_load_all(text(root, "render", *flags))
    return {body["metadata"]["name"]: body["data"] for body in objects}


@pytest.mark.parametrize("entry", ["shops", "kiosks"])
def test_a_variant_and_its_labels_give_the_same_objects(root, entry):
    by_name = text(root, "render", "--cluster", f"{entry}+pi")
    assert by_name == text(root, "render", "--cluster", entry, "--label", "hardware=pi")
    assert yaml.safe_load(by_name)["data"] == {"size": "tiny", "board": "pi"}


def test_a_label_brings_a_service_beside_those_that_it_does_not_change(root):
    shown = rendered(root, "--cluster=shops", "--label=wave=1", "--annotation=store=7")
    assert shown == {"till": {"size": "small", "board": "pc"}, "probe": {"store": "7"}}


def test_what_a_variants_name_does_not_tell_stays_a_placeholder(root):
    result = run("render", "-f", root, "probe", "--cluster", "early")
    assert "for shops+early" in result.stdout
    assert yaml.safe_load(result.stdout)["data"]["store"].startswith("<< live.annotations.store")
    assert "stays a placeholder" in result.stderr


def test_an_entry_alone_is_a_cluster_in_no_group_and_names_the_others(root):
    result = run("render", "-f", root, "--cluster", "shops")
    assert yaml.safe_load(result.stdout)["data"]["size"] == "small"
    assert "further variants: shops+pi and shops+early" in result.stderr


def test_a_named_entry_takes_labels_for_live_values_and_not_for_groups(root):
    shown = rendered(root, "--cluster=lab", "--label=hardware=nuc", "--label=wave=1")
    assert shown == {"till": {"size": "tiny", "board": "nuc"}}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cluster=shops+pi", "--label=hardware=nuc"], "is one of shops, and not of shops+pi"),
        (["--cluster=shops+pi", "--label=wave=1"], "one of shops+pi+early, and not of shops+pi"),
        (["--cluster=shops+pi", "--label=kind=depot"], "its selector requires kind=shop"),
        (["--cluster=early+pi"], "name one of shops+pi+early and kiosks+pi+early"),
    ],
)
def test_what_is_not_one_cluster_is_refused(root, flags, message):
    assert message in refusal(root, "render", *flags)
