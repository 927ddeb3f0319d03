import base64
import time

import pytest

from gitopsmith import pipeline
from gitopsmith.errors import Problems
from gitopsmith.resolve import leaks
from gitopsmith.source import Memory
from support.editing import HEAD

# Made up, and in pieces, so that no scanner takes this file for a leak.
RANDOM = "q8Zr3Lw0Tn5Vb7Xk2Hd9Jm4Fs6Gy1Pc0AeUiOo"
TOKEN = "gh" + "p_" + RANDOM[:36]
KEY = "-----BEGIN " + f"PRIVATE KEY-----\\n{RANDOM * 2}\\n"
SPEC = HEAD + "services: {api: {valuesFiles: [v.yaml]}, web: {valuesFiles: [v.yaml]}}"


def warnings(values, spec=SPEC):
    problems = Problems()
    files = {"gitopsmith.yaml": spec.encode(), "v.yaml": values.encode()}
    pipeline.resolve(Memory(files), "gitopsmith.yaml", problems)
    return [str(each) for each in problems]


@pytest.mark.parametrize(
    "values",
    [
        "password: hunter2",
        "token: 3f2b8c1e-77aa-4c0d-9e51-0b6f4d2a9c13",
        "password: 81726354",
        f"auth: {{adminPassword: {RANDOM}}}",
        f"clientSecret: {RANDOM}",
        f"AWS_SECRET_ACCESS_KEY: {RANDOM}",
        f"env: [{{name: API_KEY, value: {RANDOM}}}]",
        f"note: {TOKEN}",
        f"a: &a {RANDOM}\npassword: *a\ntoken: *a",
        f'tls: "{KEY}"',
        f"tls.key: {base64.b64encode(KEY.encode()).decode()}",
        f"url: postgres://app:{RANDOM}@<< cluster.name >>/db",
        f"args: [--token={RANDOM}]",
        f"config: |\n  user = a\n  password = '{RANDOM}'",
        f"a: 1  # gitopsmith: allow-secret\npassword: {RANDOM}",
    ],
)
def test_a_secret_gets_one_warning_that_does_not_show_it(values):
    (warning,) = warnings(values)
    assert warning.startswith("v.yaml:")
    assert "secrets: {store:" in warning
    assert not any(secret in warning for secret in (RANDOM[:8], "hunter2", "81726354", "LS0t"))


@pytest.mark.parametrize(
    "values",
    [
        "password: ${MQTT_PASSWORD}",
        "password: $(DB_PASSWORD)",
        'password: "{{ .password }}"',
        "password: << project.name >>-<< cluster.name >>",
        "password: changeme",
        "password: <your password>",
        "password: REPLACE_WITH_YOURS",
        "password: xxxxxxxx",
        'password: ""',
        "token: /var/run/secrets/token",
        "token: vault:secret/data/a#b",
        "existingSecret: db-credentials",
        "envFromSecret: s3-k8s-v2",
        "secretKey: admin-password",
        "hub: {token: hub-license}",
        "passwordKey: /prod/mqtt/password",
        "secretName: wildcard-2024",
        "secretKeys: {adminPassword: postgres-password}",
        "automountServiceAccountToken: false",
        "url: postgres://app:$(PASSWORD)@db/app",
        "url: postgres://app:<< cluster.name >>@db/app",
        "script: token = os.environ['TOKEN']",
        f"spec: {{encryptedData: {{password: Ag{RANDOM}}}}}",
        f"digest: sha256:{RANDOM}",
        f"password: {RANDOM}  # gitopsmith: allow-secret",
        f"# gitopsmith: allow-secret\npassword: {RANDOM}",
        f"demo:  # gitopsmith: allow-secret\n  a: 1\n  key: {TOKEN}",
    ],
)
def test_names_placeholders_and_silenced_values_are_no_cause(values):
    assert warnings(values) == []


def test_shared_values_and_manifests_are_looked_at_too():
    spec = HEAD + f"shared: {{token: {RANDOM}}}\nservices: {{api: {{manifests: v.yaml}}}}"
    secret = f"{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, data: {{token: {RANDOM}}}}}"
    assert [each.partition(":")[0] for each in warnings(secret, spec)] == [
        "gitopsmith.yaml",
        "v.yaml",
    ]


def test_a_scalar_is_looked_at_once_however_many_deployments_get_it(monkeypatch):
    looked = []
    monkeypatch.setattr(leaks, "looks_secret", lambda key, text: looked.append(text))
    warnings("a: << cluster.name >>\nb: [c]")
    assert [looked.count(text) for text in ("<< cluster.name >>", "c")] == [1, 1]


@pytest.mark.parametrize("piece", ["aa-", "/a.", "token=", "://a:", "-eyJ", "A_", "token  "])
def test_long_repetitive_text_is_quick(piece):
    started = time.process_time()
    leaks.looks_secret("secret", piece * 20_000 + "!")
    assert time.process_time() - started < 1


def test_a_token_in_a_repo_address_warns():
    address = f"https://{TOKEN}@git.example.com/p.git"
    spec = f"""
version: 1
project:
  {{name: p, repo: "{address}"}}
services:
  api: {{chart: {{git: "{address}", ref: main}}}}
"""
    own, chart = warnings("", spec)
    assert "project.repo looks like a token" in own
    assert "git looks like a token" in chart
    assert TOKEN not in own + chart
