"""Which URLs get the chart credentials."""

import json
import subprocess

import pytest
import yaml

from support import write

CHART = "services: {api: {chart: {repo: https://charts.example.com, name: api, version: 1.0.0}}}"
REPOS = [
    "https://charts.example.com/private/",
    "https://museum.example.com",
    "oci://registry.example.com:5000/acme",
    "https://git.example.com/acme/charts.git",
    "git@git.example.com:acme/c++",
]
# Fleet matches `helm.repo` or, without one, `helm.chart`.
GETS_THEM = {
    "https://charts.example.com/private": True,
    "https://charts.example.com/private/": True,
    "https://charts.example.com/private/team": True,
    "https://museum.example.com/any": True,
    "oci://registry.example.com:5000/acme/api": True,
    "git::https://git.example.com/acme/charts.git//api?ref=v1": True,
    "git::https://git.example.com/acme/charts?ref=v1": True,
    "git::git@git.example.com:acme/c++.git?ref=v1": True,
    "https://charts.example.com": False,
    "https://charts.example.com/private-other": False,
    "http://charts.example.com/private": False,
    "https://chartsxexample.com/private": False,
    "https://museum.example.com.other.test": False,
    "https://museum.example.com.git": False,
    "https://museum.example.com:8443": False,
    "https://museum.example.com@other.test": False,
    "https://other.test/?https://museum.example.com": False,
    "oci://registry.example.com:5000/acme-other/api": False,
    "git::https://git.example.com/acme/charts-other.git?ref=v1": False,
}


def credentials(repos):
    return f"credentials: {{charts: {{secret: login, repos: {json.dumps(repos)}}}}}"


def test_only_urls_at_or_below_a_listed_repo_match_in_go(generate, tmp_path):
    generate(CHART, project=credentials(REPOS))
    git_repo = yaml.safe_load((tmp_path / "deploy/bootstrap/gitrepo.yaml").read_text())
    values = {"pattern": git_repo["spec"]["helmRepoURLRegex"], "urls": list(GETS_THEM)}
    probe = {
        "Chart.yaml": "{apiVersion: v2, name: probe, version: 1.0.0}",
        "values.yaml": json.dumps(values),
        "templates/out.yaml": """
            {{- range .Values.urls }}
            {{ quote . }}: {{ mustRegexMatch $.Values.pattern . }}
            {{- end }}
            """,
    }
    command = ["helm", "template", write(tmp_path / "probe", probe)]
    assert yaml.safe_load(subprocess.check_output(command)) == GETS_THEM


def test_credentials_for_no_repo_are_refused(generate):
    report = generate(CHART, project=credentials([]), code=1)
    assert "error: no repo would get these credentials" in report


@pytest.mark.parametrize(
    ("project", "rest"),
    [
        (credentials(["https://me:secret@charts.example.com"]), CHART),
        ("", CHART.replace("https://", "https://me:secret@")),
    ],
)
def test_a_password_in_a_url_is_refused(generate, project, rest):
    report = generate(rest, project=project, code=1)
    assert report.count("error:") == 1
    assert "name a Secret in project.credentials" in report


@pytest.mark.parametrize(("folder", "warns"), [("private", True), ("public", False)])
def test_a_private_dependency_of_a_local_chart_gets_a_warning_on_fleet(generate, folder, warns):
    dependency = {"name": "db", "repository": f"https://charts.example.com/{folder}"}
    chart = {"apiVersion": "v2", "name": "api", "version": "1.0.0", "dependencies": [dependency]}
    report = generate(
        "services: {api: {chart: {path: api}}}",
        project=credentials(REPOS),
        files={"api/Chart.yaml": json.dumps(chart)},
    )
    assert ("warning: Fleet sends no credentials for a chart's dependency" in report) is warns
