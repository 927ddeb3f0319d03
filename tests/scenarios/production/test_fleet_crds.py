"""On Fleet, an object never installs in the release of its CRD, or in an earlier one."""

import pytest

from support import run, write
from support.deployed import on_fleet
from support.objects import CRD, THING, crd, documents
from support.tools import fleet_model

HOOK = THING + "  annotations: {helm.sh/hook: post-install}\n"
CHART = "{apiVersion: v2, name: c, version: 1.0.0}"
FILES = {
    "crd.yaml": CRD,
    "thing.yaml": THING,
    "hook.yaml": HOOK,
    "namesake.yaml": documents(crd("other.org", "Thing")),
    "both/crd.yaml": CRD,
    "both/thing.yaml": THING,
    "base/kustomization.yaml": "resources: [crd.yaml]",
    "base/crd.yaml": CRD,
    "base/unlisted.yaml": THING,
    "overlay/kustomization.yaml": "resources: [../base, thing.yaml]",
    "overlay/thing.yaml": THING,
    "templated/Chart.yaml": CHART,
    "templated/templates/crd.yaml": CRD,
    "templated/templates/thing.yaml": THING.replace("one", "{{ .Release.Name }}"),
    "early/Chart.yaml": CHART,
    "early/crds/crd.yaml": CRD,
    "early/templates/thing.yaml": THING,
}
SAME, LATER = "in the same release", "in a release that waits for it"


@pytest.mark.parametrize(
    ("service", "file", "where", "way_out"),
    [
        ("manifests: both", "both/thing.yaml", SAME, "move the CRD to `manifestsBefore`"),
        ("manifestsBefore: both", "both/thing.yaml", SAME, "move this object to `manifests`"),
        ("manifestsBefore: thing.yaml, manifests: crd.yaml", "thing.yaml", LATER, "and the CRD"),
        ("manifestsBefore: thing.yaml, kustomize: base", "thing.yaml", LATER, "`manifests`; "),
        ("kustomize: overlay", "overlay/thing.yaml", SAME, "move the CRD"),
        ("chart: {path: templated}", "templated/templates/thing.yaml", SAME, "move the CRD"),
        (
            "manifests: crd.yaml, overrides: {prod: {manifests: thing.yaml}}",
            "thing.yaml",
            SAME,
            "on prod\n",
        ),
    ],
)
def test_an_object_that_would_never_install_is_refused(
    generate, tmp_path, service, file, where, way_out
):
    write(tmp_path, FILES)
    report = generate(f"services: {{api: {{{service}}}}}", code=1)
    assert report.startswith(f"{file}:2:")
    assert "error: Fleet would never install this Thing" in report
    assert f"crd.yaml:2) is {where}" in report
    assert way_out in report
    run("generate", "-f", tmp_path, "--engine", "argocd")  # which applies CRDs first


@pytest.mark.parametrize(
    "service",
    [
        "manifestsBefore: crd.yaml, manifests: thing.yaml",
        "kustomize: base, manifests: thing.yaml",
        "manifests: [crd.yaml, hook.yaml]",
        "manifests: [namesake.yaml, thing.yaml]",
        "chart: {path: early}",
    ],
)
def test_an_object_that_follows_its_crd_is_deployed(generate, tmp_path, service):
    write(tmp_path, FILES)
    generate(f"services: {{api: {{{service}}}}}")
    releases = on_fleet(tmp_path, ["dev"])["dev"].values()
    assert [x["kind"] for each in releases for x in each.objects].count("Thing") == 1


def test_the_model_fails_where_fleet_does(generate, tmp_path):
    write(tmp_path, FILES)
    generate("services: {api: {manifests: crd.yaml}}")
    [templates] = tmp_path.glob("deploy/bundles/shop-api-manifests/*/templates")
    write(templates, {"thing.yaml": THING})
    with pytest.raises(AssertionError, match='no matches for kind "Thing"'):
        fleet_model(tmp_path, ["dev"])
