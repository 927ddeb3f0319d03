import base64
import time

import pytest

from gitopsmith import pipeline, show
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.resolve import leaks
from gitopsmith.system.revision import at_revision
from gitopsmith.system.source import Memory
from support import preview, tree
from support.editing import HEAD

# Made up, and in pieces, so that no scanner takes this file for a leak.
RANDOM = "q8Zr3Lw0Tn5Vb7Xk2Hd9Jm4Fs6Gy1Pc0AeUiOo"
TOKEN = "gh" + "p_" + RANDOM[:36]
KEY = "-----BEGIN " + f"PRIVATE KEY-----\\n{RANDOM * 2}\\n"
SPEC = HEAD + "services: {api: {valuesFiles: [v.yaml]}, web: {valuesFiles: [v.yaml]}}"
ALLOW = "# gitopsmith: allow-secret"
SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
CERTIFICATE = f"-----BEGIN CERTIFICATE-----\\n{RANDOM * 2}\\n-----END CERTIFICATE-----\\n"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def problems_in(files):
    """The errors about secrets. There must be no other problem."""
    source = Memory({name: text.encode() for name, text in files.items()})
    try:
        pipeline.resolve(source, "gitopsmith.yaml", problems := Problems())
    except GitopsmithError:
        assert {(problem.severity, problem.kind) for problem in problems} == {("error", "secret")}
    return list(problems)


def refusals(values, spec=SPEC):
    return [str(problem) for problem in problems_in({"gitopsmith.yaml": spec, "v.yaml": values})]


def with_service(service, files):
    return {"gitopsmith.yaml": f"{HEAD}services:\n  api: {service}\n", **files}


def manifest(text):
    return with_service("{manifests: v.yaml}", {"v.yaml": text})


def chart(name, text):
    files = {"c/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}", f"c/{name}": text}
    return with_service("{chart: {path: c}}", files)


def kustomization(text, other=""):
    return with_service(
        "{kustomize: k, chart: null}", {"k/kustomization.yaml": text, "k/a.yaml": other}
    )


@pytest.mark.parametrize(
    "values",
    [
        "password: hunter2",
        "token: 3f2b8c1e-77aa-4c0d-9e51-0b6f4d2a9c13",
        "password: 81726354",
        "password: 'Tr0$(ub4dor'",
        "password: correct-horse-battery",
        f"passwords: [{RANDOM}]",
        f"args: [--password, {RANDOM}]",
        f"headers: {{Authorization: Bearer {RANDOM}}}",
        f"storage: AccountName=a;AccountKey={RANDOM}",
        f"auth: {{adminPassword: {RANDOM}}}",
        f"clientSecret: {RANDOM}",
        f"password: << shared.pw | default('{RANDOM}') >>",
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
def test_a_secret_gets_one_error_that_does_not_show_it(values):
    (refusal,) = refusals(values)
    assert refusal.startswith("v.yaml:")
    assert "secrets: {store:" in refusal
    assert not any(secret in refusal for secret in (RANDOM[:8], "hunter2", "81726354", "LS0t"))


@pytest.mark.parametrize(
    "values",
    [
        "password: ${MQTT_PASSWORD}",
        "password: $(DB_PASSWORD)",
        'password: "{{ .password }}"',
        "password: << project.name >>-<< cluster.name >>",
        "password: changeme",
        "password: postgres",
        "keys: {password: mariadb-root-password}",
        "labels: {password: Enter a password}",
        "clientSecret: $dex.github.clientSecret",
        "password: op://vault/db/password",
        "password: <path:secret/data/db#password>",
        "password: $apr1$salt$Zq8vK3mPx7Lw2Rt9",
        "tlsSecret: wildcard-7f9c2b1",
        "apiKey: datadog-api-key",
        "proxy_pass: backend",
        "maxTokens: 100000",
        "refreshToken: 720h0m0s",
        "args: [--password, $(PASSWORD), --token, --verbose]",
        "script: psql --password $PASSWORD --token=/run/token",
        f'ca: "{CERTIFICATE}"',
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
    assert refusals(values) == []


def test_shared_values_and_manifests_are_looked_at_too():
    spec = HEAD + f"shared: {{token: {RANDOM}}}\nservices: {{api: {{manifests: v.yaml}}}}"
    secret = f"{{apiVersion: v1, kind: Secret, metadata: {{name: a}}, data: {{token: {RANDOM}}}}}"
    assert [each.partition(":")[0] for each in refusals(secret, spec)] == [
        "gitopsmith.yaml",
        "v.yaml",
    ]


def test_a_scalar_is_looked_at_once_however_many_deployments_get_it(monkeypatch):
    looked = []
    monkeypatch.setattr(leaks, "looks_secret", lambda key, text: looked.append(text))
    refusals("a: << cluster.name >>\nb: [c]")
    assert [looked.count(text) for text in ("<< cluster.name >>", "c")] == [1, 1]


@pytest.mark.parametrize("piece", ["aa-", "/a.", "token=", "://a:", "-eyJ", "A_", "token  "])
def test_long_repetitive_text_is_quick(piece):
    started = time.process_time()
    leaks.looks_secret("secret", piece * 20_000 + "!")
    assert time.process_time() - started < 1


def test_a_token_in_a_repo_address_is_refused():
    address = f"https://{TOKEN}@git.example.com/p.git"
    spec = f"""
version: 1
project:
  {{name: p, repo: "{address}"}}
services:
  api: {{chart: {{git: "{address}", ref: main}}}}
"""
    own, chart = refusals("", spec)
    assert "project.repo looks like a token" in own
    assert "git looks like a token" in chart
    assert TOKEN not in own + chart


REFUSED = {
    "data": manifest(f"{SECRET}data:\n  login: {encoded(RANDOM)}\n  b: {encoded('x')}"),
    "stringData": manifest(f"{SECRET}stringData: {{pin: '1234'}}"),
    "webhook": manifest(f"{SECRET}stringData: {{address: 'https://a.test/hook/{RANDOM}'}}"),
    "config": manifest(f"{SECRET}stringData:\n  a.ini: |\n    a = b\n    login = {RANDOM}"),
    "reference": manifest(f"{SECRET}stringData: {{a: << shared.a | default('b') >>}}"),
    "list": manifest(
        f"kind: List\nitems:\n- {SECRET.replace(chr(10), chr(10) + '  ')}data: {{a: eA==}}"
    ),
    "tag": manifest(f"{SECRET}stringData:\n  a: !file a.txt") | {"a.txt": RANDOM},
    "tag in values": with_service("{values: {password: !file a.txt}}", {"a.txt": RANDOM}),
    "block": with_service("{valuesFiles: v.yaml}", {"v.yaml": f"a: |\n  b\n  token={RANDOM}"}),
    "chart's values": chart("values.yaml", f"db:\n  password: {RANDOM}"),
    "chart's key": chart("files/tls.key", KEY.replace("\\n", "\n")),
    "template": chart("templates/a.yaml", f"{SECRET}stringData:\n  a: {{{{ .a }}}}\n  b: {RANDOM}"),
    "resource": kustomization("resources: [a.yaml]", f"{SECRET}data: {{a: {encoded(RANDOM)}}}"),
    "literal": kustomization(f"secretGenerator:\n- name: s\n  literals:\n  - a={RANDOM}"),
    "envs": kustomization("secretGenerator: [{name: s, envs: [a.yaml]}]", f"USER=a\nB={RANDOM}"),
    "files": kustomization("secretGenerator: [{name: s, files: [b=a.yaml]}]", RANDOM),
}


@pytest.mark.parametrize("form", REFUSED)
@pytest.mark.parametrize("comment", [f"{{}}  {ALLOW}", f"{ALLOW}\n{{}}"], ids=["beside", "above"])
def test_the_error_stands_where_the_comment_allows_the_secret(form, comment):
    files = REFUSED[form]
    (problem,) = problems_in(files)
    assert RANDOM[:8] not in str(problem) + repr(problem)
    name, index = problem.place.file.name, problem.place.line - 1
    lines = files[name].split("\n")
    lines[index] = comment.format(lines[index])
    assert problems_in(files | {name: "\n".join(lines)}) == []


@pytest.mark.parametrize(
    "files",
    [
        manifest(f"{SECRET}type: kubernetes.io/service-account-token"),
        manifest(f"{SECRET}stringData: {{username: admin, password: changeme, token: ''}}"),
        manifest(f"{SECRET}data: {{a: changeme, password: {encoded('changeme')}, b: '${{B}}'}}"),
        manifest(f'{SECRET}stringData: {{ca.crt: "{CERTIFICATE}"}}'),
        manifest(f"{SECRET}stringData: {{known_hosts: a.test ssh-ed25519 AAAA{RANDOM}}}"),
        manifest(f"{SECRET}stringData: {{url: 'https://a.test/charts', id: << cluster.name >>}}"),
        manifest(f"{SECRET}stringData: {{values.yaml: 'replicas: 3'}}"),
        manifest(
            "{apiVersion: v1, kind: Secret, stringData: {server: prod, shard: '2'},"
            " metadata: {name: s, labels: {argocd.argoproj.io/secret-type: cluster}}}"
        ),
        manifest(f"{ALLOW}\n{SECRET}data: {{a: eA==}}"),
        with_service(f"\n    values:  {ALLOW}\n      a: 1\n      password: {RANDOM}", {}),
        chart("templates/a.yaml", f"{SECRET}data:\n  a: {{{{ .Values.a | b64enc }}}}"),
        chart("ci/test-values.yaml", f"password: {RANDOM}"),
        chart("charts/sub/values.yaml", f"password: {RANDOM}"),
        kustomization("secretGenerator: [{name: s, literals: [user=a, password=changeme]}]"),
    ],
)
def test_a_secret_object_that_gives_nothing_away_passes(files):
    assert problems_in(files) == []


@pytest.mark.parametrize("command", [["generate"], ["check"], ["set", "app", "values.a=1"]])
def test_generate_check_and_the_edits_stop_before_they_write(tmp_path, command):
    before = tree(preview.spec(tmp_path, f"shared: {{password: {RANDOM}}}"))
    said = preview.refusal(tmp_path, *command)
    assert "gitopsmith.yaml:1:20: error: password looks like a password" in said
    assert "External Secrets" in said and RANDOM not in said
    assert tree(tmp_path) == before


def test_set_writes_no_secret(tmp_path):
    before = tree(preview.spec(tmp_path, ""))
    assert RANDOM not in preview.refusal(tmp_path, "set", "app", f"values.password={RANDOM}")
    assert tree(tmp_path) == before


def test_a_commit_with_a_secret_still_opens(tmp_path):
    preview.commit(preview.spec(tmp_path, f"shared: {{password: {RANDOM}}}"))
    with at_revision(tmp_path, "HEAD") as past:
        assert pipeline.resolve(past, "gitopsmith.yaml", Problems()).deployments


def test_a_shared_value_is_judged_by_the_key_that_takes_it():
    spec = f"{SPEC}\nshared: {{db: {{a: {RANDOM}, b: changeme, c: {RANDOM}}}}}"
    (refusal,) = refusals("password: << shared.db.a >>\ntoken: << shared.db.b >>", spec)
    assert refusal.startswith("gitopsmith.yaml:") and "password looks like" in refusal


def test_an_edit_may_remove_a_secret_and_the_api_hides_it(tmp_path):
    root = preview.spec(tmp_path, f"services: {{app: {{values: {{a: 1, password: {RANDOM}}}}}}}")
    with pytest.warns(UserWarning, match="looks like a password"):
        assert show(root)["a"]["app"]["values"] == {"a": 1, "password": "(hidden)"}
    preview.text(root, "unset", "app", "values.password")
    assert show(root)["a"]["app"]["values"] == {"a": 1}
