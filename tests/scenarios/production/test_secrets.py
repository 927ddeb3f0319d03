"""SOPS files, and `secrets` that External Secrets could not honour."""

import json

import pytest
import yaml

ENCRYPTED = "ENC[AES256_GCM,data:Tr7o,iv:1=,tag:k=,type:str]"
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}}
SOPS = SECRET | {"stringData": {"key": ENCRYPTED}, "sops": {"mac": ENCRYPTED, "version": "3.9.0"}}
CHART = "chart: {repo: https://charts.example.com, name: api, version: 1.0.0}"


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
@pytest.mark.parametrize(
    ("setting", "path", "dump"),
    [
        ("manifests: own", "own/db.yaml", yaml.safe_dump),
        ("manifests: own", "own/db.json", json.dumps),
        ("manifestsBefore: own/db.yaml", "own/db.yaml", yaml.safe_dump),
        (f"{CHART}, valuesFiles: own/db.yaml", "own/db.yaml", yaml.safe_dump),
        ("kustomize: base", "base/db.yaml", yaml.safe_dump),
        ("chart: {path: chart}", "chart/templates/db.yaml", yaml.safe_dump),
    ],
)
def test_a_sops_file_is_refused_with_what_works(generate, tmp_path, engine, setting, path, dump):
    files = {
        path: dump(SOPS),
        "base/kustomization.yaml": "resources: [db.yaml]",
        "chart/Chart.yaml": "{apiVersion: v2, name: api, version: 1.0.0}",
    }
    report = generate(f"services: {{api: {{{setting}}}}}", "--engine", engine, files=files, code=1)
    assert f"{path}: error: this file is encrypted with SOPS" in report
    assert "External Secrets" in report and "SealedSecret" in report
    assert not (tmp_path / "deploy").exists()


def test_a_sops_secret_for_its_own_operator_passes(generate, tmp_path):
    body = SOPS | {"apiVersion": "isindir.github.com/v1alpha3", "kind": "SopsSecret"}
    generate("services: {api: {manifests: db.yaml}}", files={"db.yaml": yaml.safe_dump(body)})
    template = tmp_path / "deploy/bundles/shop-api-manifests/shop-api-manifests/templates/db.yaml"
    assert yaml.safe_load(template.read_text()) == body


@pytest.mark.parametrize(
    "secrets",
    [
        "{keys: {password: db}}",
        "{spec: {dataFrom: [{extract: {key: db}}]}}",
        "{spec: {data: [{secretKey: password, remoteRef: {key: db}}]}}",
    ],
)
def test_fetching_without_a_store_is_refused(generate, secrets):
    report = generate(f"services: {{api: {{secrets: {secrets}}}}}", code=1)
    assert "error: these secrets have no store" in report


@pytest.mark.parametrize(
    "spec",
    [
        "{dataFrom: [{sourceRef: {generatorRef: {kind: Password, name: db}}}]}",
        "{dataFrom: [{extract: {key: db}}], secretStoreRef: {kind: SecretStore, name: own}}",
    ],
)
def test_a_spec_with_a_source_of_its_own_needs_no_store(generate, spec):
    assert "warning" not in generate(f"services: {{api: {{secrets: {{spec: {spec}}}}}}}")


def test_a_target_name_that_references_would_miss_is_refused(generate):
    secrets = "{store: vault, keys: {password: db}, spec: {target: {name: other}}}"
    report = generate(f"services: {{api: {{secrets: {secrets}}}}}", code=1)
    assert "<< service.secret >> would name api-secrets" in report
    assert "help: use secrets.name" in report


def test_a_default_spec_goes_only_to_the_services_that_fetch_something(generate, tmp_path):
    report = generate(f"""
        defaults:
          {CHART}
          secrets: {{store: vault, spec: {{refreshInterval: 5m}}}}
        services:
          api: {{secrets: {{keys: {{password: db}}}}}}
          web: {{}}
        """)
    assert "warning" not in report
    (secret,) = tmp_path.glob("deploy/bundles/*/*/templates/external-secret.yaml")
    assert "shop-api-secrets" in secret.parts
    assert yaml.safe_load(secret.read_text())["spec"]["refreshInterval"] == "5m"


def test_an_own_external_secret_that_fetches_nothing_is_refused(generate):
    body = "services: {web: {secrets: {store: vault, spec: {refreshInterval: 5m}}}}"
    report = generate(body, code=1)
    assert "error: External Secrets refuses an ExternalSecret that fetches nothing" in report
    assert "in service web, on dev and prod" in report
