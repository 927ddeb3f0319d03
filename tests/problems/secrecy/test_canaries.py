"""A secret in every place that can hold one, and every command that must not print it."""

import json
import re

import pytest

from support import edit, run, write
from support.canaries import Canaries
from support.preview import commit, data, text

# In pieces, so that no scanner takes this file for a leak.
GITHUB, GITLAB, BEGIN = "gh" + "p_", "gl" + "pat-", "-----BEGIN " + "PRIVATE KEY-----"
FILES = {
    "gitopsmith.yaml": """
        version: 1
        project:
          name: p
          repo: https://@project-repo@@git.example.com/p.git
          fleet: {gitRepo: {webhookToken: @project-setting@}}  # gitopsmith: allow-unknown-option
        shared:
          db: {host: db.internal, password: @shared@}
          logins: {token: "@first-half@,@second-half@"}
          unflagged: @only-in-a-secret@
        clusters:
          a:
          b: {shared: {db: {password: @of-a-cluster@}}}
        services:
          app:
            chart: {path: chart}
            valuesFiles: [values.yaml]
            manifests: [objects.yaml]
            fleet: {helm: {values: {apiKey: @setting@}}}
            values:
              replicas: EDITION
              password: @inline@
              silenced: {password: @silenced@}  # gitopsmith: allow-secret
              image: {tag: << shared.db.password >>}
              plain: << shared.db.password >>
              whole: << shared.db >>
              within: "Server=<< shared.db.host >> Login=<< shared.db.password >>"
              encoded: << shared.db.password | b64encode >>
              loud: << shared.db.password | upper | replace("Q", "K") >>
              json: << shared.db | to_json >>
              parts: << shared.logins.token | split(",") >>
              adminPassword: << shared.absent | default("@fallback@") >>
          base: {kustomize: base}
          copy:
            chart: {path: chart}
            values: {borrowed: << services.app.values.password >>}
    """,
    "values.yaml": f"""
        anchored: &anchor @aliased@
        dbPassword: *anchor
        pasted: user/@inline@
        note: {GITHUB}@github@
        longer: see {GITLAB}@gitlab@ for more
        url: postgres://app:@in-address@@db/app
        mirror: https://@as-user@:x-oauth-basic@git.internal/a.git
        args: [--verbose, --token=@argument@]
        env:
          - {{name: LEVEL, value: levelEDITION}}
          - {{value: @env@, name: API_KEY}}
        config: |
          port = EDITION
          password = '@config@'
        pem: |
          {BEGIN}
          @pem-first@@pem-second@
          @pem-last@
          -----END PRIVATE KEY-----
        extraObjects:
          - {{apiVersion: v1, kind: Secret, metadata: {{name: extra}}, data: {{a: @in-values@}}}}
    """,
    "objects.yaml": """
        apiVersion: v1
        kind: Secret
        metadata:
          name: db
          annotations:
            kubectl.kubernetes.io/last-applied-configuration: |
              {"data":{"a":"@last-applied@"}}
        data: {a: @data@}
        stringData:
          b: @string-data@
          c: << shared.unflagged >>
          d: "@beside-reference@-<< cluster.name >>"
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: settings}
        data: {clientSecret: @config-map@, other: "<< shared.db.password >>"}
    """,
    "chart/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
    "chart/values.yaml": "rootPassword: @chart-default@",
    "chart/templates/a.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: {{ .Release.Name }}
        data:
          replicas: {{ quote .Values.replicas }}
          renamed: {{ quote .Values.password }}
          header: Basic {{ printf "user:%s" .Values.password | b64enc }}
          all: {{ toYaml .Values | quote }}
        ---
        apiVersion: v1
        kind: Secret
        metadata:
          name: {{ .Release.Name }}
        stringData:
          {{- if true }}
          fixed: @in-template@
          {{- end }}
    """,
    "base/kustomization.yaml": """
        secretGenerator:
          - {name: made, literals: [a=@literal@], envs: [made.env], files: [key=made.txt]}
    """,
    "base/made.env": "B=@env-file@\n",
    "base/made.txt": "@whole-file@\n",
}
FORMS = ["text", "markdown", "json"]


def with_comments(content):
    """With the comment that allows a secret on each key at the top."""
    return re.sub(r"(?m)^( {8})?\w+:.*", r"\g<0>  # gitopsmith: allow-secret", content)


@pytest.fixture
def canaries():
    return Canaries()


@pytest.fixture
def lay_out(tmp_path, canaries):
    def lay_out(edition, allowed=False):
        files = {name: canaries.plant(content, edition) for name, content in FILES.items()}
        if allowed:
            files = {name: with_comments(content) for name, content in files.items()}
        return write(tmp_path, {name: x.replace("EDITION", edition) for name, x in files.items()})

    return lay_out


@pytest.mark.parametrize("flags", [[], ["--manifests"]], ids=["settings", "manifests"])
@pytest.mark.parametrize("step", ["changed", "added", "removed", "emptied"])
def test_diff_prints_none(lay_out, canaries, step, flags):
    root = commit(lay_out("1"))
    spec = root / "gitopsmith.yaml"
    if step == "changed":
        lay_out("2")
    elif step == "emptied":
        spec.write_text(re.sub(r"(?m)^(    (val|man|fleet)|      ).*\n", "", spec.read_text()))
    else:
        edit(spec, "\nservices:", "\nx-services:")
    if step == "added":
        commit(root)
        lay_out("1")
    for form in FORMS:
        result = run("diff", "-f", root, "--format", form, *flags)
        assert "app" in result.stdout
        assert canaries.printed_in(result.output) == []


def test_diff_names_each_secret_that_changes_and_shows_what_is_around_it(lay_out):
    commit(lay_out("1"))
    changes = (each for each in data(lay_out("2"), "diff") if each["cluster"] != "b")
    found = {x["key"]: (x["old"], x["new"]) for each in changes for x in each["fields"]}
    secret = 'manifests["Secret/db"]'
    applied = f'{secret}.metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"]'
    keys = [
        "password",
        "plain",
        "whole.password",
        "encoded",
        "loud",
        "env.1.value",
        "anchored",
        "borrowed",
    ]
    for key in [*(f"values.{each}" for each in keys), f"{secret}.data.a", applied]:
        assert found[key] == ("(hidden)", "(hidden)")
    assert found["values.env.0.value"] == ("level1", "level2")
    assert found["values.args"][1] == ["--verbose", "--token=(hidden, changed)"]
    assert found["values.within"][0] == "Server=db.internal Login=(hidden)"
    assert found["project.repo"][0] == "https://(hidden)@git.example.com/p.git"
    assert found["values.config"] == (
        "port = 1\npassword = '(hidden)'\n",
        "port = 2\npassword = '(hidden, changed)'\n",
    )


def test_a_secret_that_stays_is_not_said_to_change(lay_out):
    root = commit(lay_out("1"))
    edit(root / "values.yaml", "port = 1", "port = 2")
    shown = text(root, "diff")
    assert "-   port = 1\n+   port = 2\n    password = '(hidden)'\n" in shown


def test_diff_hides_the_token_in_a_new_charts_address(tmp_path, lay_out, canaries):
    commit(lay_out("1"))
    service = canaries.plant("new: {chart: {url: 'https://@chart-url@@charts.example.com/a.tgz'}}")
    edit(tmp_path / "gitopsmith.yaml", "\nservices:\n", f"\nservices:\n  {service}\n")
    assert "+ https://(hidden)@charts.example.com/a.tgz" in text(tmp_path, "diff")


def test_report_holds_none(tmp_path, lay_out, canaries):
    result = run("report", "-f", lay_out("1"), "-o", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert canaries.printed_in(page + result.output) == []
    assert "db.internal" in page and "level1" in page and "shared.db.password" in page


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (["app", "values.password=@typed@"], "copy on a and b: values.borrowed: (hidden) ->"),
        (["app", "values.env[1].value=@typed@"], "values.env.1.value: (hidden) -> (hidden)"),
        (["app", "values.encoded=none"], 'values.encoded: (hidden) -> "none"'),
        (["app", "values.extraObjects:=[]"], "data: {a: (hidden)}"),
        (["app", "manifests:=[]"], "stringData: {b: (hidden)"),
        (["copy", "values.db.password=@typed@"], "values.db.password: (not set) -> (hidden)"),
    ],
)
def test_set_prints_none(lay_out, canaries, arguments, line):
    result = run("set", *map(canaries.plant, arguments), "-f", lay_out("1", allowed=True))
    assert canaries.printed_in(result.output) == []
    assert line.replace('"', "") in result.stdout.replace('"', "")


def test_promote_prints_none(lay_out, canaries):
    arguments = "app", "--from", "b", "--to", "a", "--key", "values.plain"
    root = commit(lay_out("1", allowed=True))
    result = run("promote", *arguments, "-f", root)
    assert canaries.printed_in(result.output) == []
    assert "values.plain: (hidden) -> (hidden)" in result.stdout
    assert canaries.printed_in(text(root, "diff")) == []


@pytest.mark.parametrize(
    "command",
    [
        ["show", "app"],
        ["show", "--format", "json"],
        ["explain", "app"],
        ["explain", "app", "--format", "json"],
        ["explain", "app", "values.encoded"],
        ["explain", "shared.db.password"],
        ["render"],
    ],
    ids=" ".join,
)
def test_show_explain_and_render_hide_what_generate_refuses(lay_out, canaries, command):
    root = lay_out("1")
    edit(root / "values.yaml", "pasted:", "# pasted:")
    result = run(*command, "--cluster", "a", "-f", root)
    assert "(hidden)" in result.stdout
    assert "warning: password looks like a password" in result.stderr
    not_refused = {"silenced 1", "fallback 1", "only-in-a-secret 1", "as-user 1"}
    assert set(canaries.printed_in(result.output)) <= not_refused


def test_show_explain_and_render_stay_exact_once_a_secret_is_allowed(lay_out, canaries):
    root = lay_out("1", allowed=True)
    for command in ["show", "app"], ["explain", "app", "values.password"], ["render", "app"]:
        assert canaries.planted["inline 1"] in text(root, *command, "--cluster", "a")


@pytest.mark.parametrize(
    "values",
    [
        "existingSecret: db-credentialsN",
        "secretName: wildcard-202N",
        "env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: db-N, key: password-N}}}]",
        "secretKeys: {adminPassword: postgres-passwordN}",
        "secretKey: admin-password-N",
        "password: '${PASSWORD_N}'",
        "password: shopN-<< live.labels.store >>",
        "url: 'postgres://app:$(PASSWORD)@db/appN'",
        "url: 'ssh://git@git.example.com/N.git'",
        "url: 'https://registry.example.com:8443/app@N'",
        "image: 'vault-token:1.15.N'",
        "script: token = os.environ['TOKEN_N']",
        "args: [--tls-secret=ingress/wildcard-N]",
        "sealed: {encryptedData: {password: AgBy3i4OJSWK9N}}",
        "host: << shared.db.host >>N",
    ],
)
def test_names_placeholders_and_live_values_stay_in_view(tmp_path, values):
    def lay_out(number):
        spec = """
            version: 1
            project: {name: p, repo: "git@git.example.com:p.git"}
            shared: {db: {host: postgres, password: postgres}}
            clusters: {shops: {selector: {matchLabels: {kind: shop}}}}
            services:
              app:
                chart: {repo: "https://charts.example.com", name: app, version: 1.0.0}
                secrets: {store: vault, keys: {password: shop/db/passwordN}}
                valuesFrom: [{secret: values-7f9c2bN}]
                valuesFiles: [values.yaml]
        """
        files = {"gitopsmith.yaml": spec, "values.yaml": values}
        return write(tmp_path, {k: re.sub(r"N\b", number, item) for k, item in files.items()})

    commit(lay_out("1"))
    [change] = data(lay_out("2"), "diff")
    assert any(field["key"].startswith("values.") for field in change["fields"])
    assert "(hidden" not in json.dumps(change)
    run("report", "-f", tmp_path, "-o", tmp_path / "page.html")
    assert "(hidden" not in (tmp_path / "page.html").read_text()
