"""A `set` that would succeed, and leave the clusters running something else, is refused."""

import pytest

from support import edit, run
from support.editing import Repo

CONFIG = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: '%s'}}"


def on_argocd(repo):
    edit(repo.spec, "name: shop,", "name: shop, engine: argocd,")
    run("generate", "-f", repo.spec, "--allow-removal")
    return repo


def test_a_service_without_a_chart_takes_only_the_values_that_references_read(tmp_path):
    text = """
    services:
      raw: {chart: null, manifests: c.yaml, values: {own: x, lent: x}}
      api: {values: {a: << services.raw.values.lent >>}}
    """
    repo = Repo(tmp_path, text, {"c.yaml": CONFIG % "<< services.raw.values.own >>"})
    assert "manifests" in repo.edit("set", "raw", "values.own=y").stdout
    assert "api on" in repo.edit("set", "raw", "values.lent=y").stdout
    for key in "values.image.tag", "values.a":
        assert f"nothing reads {key} of raw" in repo.refuses("set", "raw", f"{key}=2")
    repo.edit("set", "raw", "values.a=2", "--allow-unused")


def test_values_do_not_reach_sources_that_are_written_out(tmp_path):
    source = "{repoURL: 'https://charts.example.com', chart: web, targetRevision: 1.0.0}"
    repo = on_argocd(Repo(tmp_path, "services:\n  api:\n"))
    edit(
        repo.spec, "  api:\n", f"  api:\n  web: {{chart: null, argocd: {{sources: [{source}]}}}}\n"
    )
    assert "values" in repo.refuses("set", "web", "values.image.tag=2")


def test_a_parameter_of_the_engine_outranks_a_value(tmp_path):
    helm = "{parameters: [{name: image.tag, value: a}]}"
    repo = on_argocd(Repo(tmp_path, f"services: {{api: {{argocd: {{source: {{helm: {helm}}}}}}}}}"))
    assert "outranks the new values.image.tag" in repo.refuses("set", "api", "values.image.tag=b")
    repo.edit("set", "api", "values.image.tag=a", "values.replicas=2")


DIGESTS = """
shared: {tag: a}
services:
  api: {values: {image: {tag: a, digest: "sha256:aa"}, jobImageTag: a, jobImageDigest: d}}
  web: {values: {image: {tag: << shared.tag >>, digest: "sha256:aa"}}}
"""


@pytest.mark.parametrize(
    "arguments",
    ["api values.image.tag=b", "api values.jobImageTag=b", "shared.tag=b"],
)
def test_a_new_tag_beside_the_old_digest_is_refused(tmp_path, arguments):
    repo = Repo(tmp_path, DIGESTS)
    assert "this digest outranks the new values." in repo.refuses("set", *arguments.split())
    repo.edit("set", *arguments.split(), "--allow-partial")


@pytest.mark.parametrize("digest", ["sha256:bb", "", "sha256:aa"])
def test_a_tag_may_come_with_its_digest(tmp_path, digest):
    repo = Repo(tmp_path, DIGESTS)
    repo.edit("set", "api", "values.image.tag=a", "values.image.pullPolicy=Always")
    repo.edit("set", "api", "values.image.tag=b", f"values.image.digest={digest}")
    assert repo.gets("api")["staging"]["image"]["digest"] == digest


def test_a_digest_in_a_local_chart_counts_until_it_is_emptied(tmp_path):
    files = {"app/Chart.yaml": "name: app", "app/values.yaml": "image: {tag: a, digest: d}"}
    repo = Repo(tmp_path, "services: {api: {chart: {path: app}}}", files)
    assert "chart's values.yaml outranks" in repo.refuses("set", "api", "values.image.tag=b")
    repo.edit("set", "api", "values.image.tag=b", "values.image.digest=")
    repo.edit("set", "api", "values.image.tag=c")


def test_a_digest_that_follows_a_shared_tag_in_one_text_outranks_it(tmp_path):
    text = "shared: {tag: a}\nservices: {api: {values: {image: 'api:<< shared.tag >>@sha256:aa'}}}"
    assert "digest outranks its new tag" in Repo(tmp_path, text).refuses("set", "shared.tag=b")


def test_a_shared_value_must_have_a_reader_on_its_clusters(tmp_path):
    text = """
    shared: {domain: a, most: 3}
    services: {api: {only: [production], values: {host: << shared.domain >>}}, web: }
    rules: {few: {assert: shared.most > 0}}
    """
    repo = Repo(tmp_path, text)
    assert "did you mean shared.domain?" in repo.refuses("set", "shared.domian=b")
    assert "nothing on staging reads" in repo.refuses("set", "shared.domain=b", "--on", "staging")
    repo.edit("set", "shared.domain=b", "shared.most=4", "--on", "eu")
    repo.edit("set", "shared.later=b", "--allow-unused")


def test_every_command_that_takes_values_reads_references(tmp_path):
    repo = Repo(tmp_path, "shared: {a: 1, b: x}\nservices: {api: {values: {b: << shared.b >>}}}")
    repo.edit("set", "shared.b=<< shared.a >>", "--references")
    repo.edit("add", "cluster", "new", "--shared", "b=<< cluster.name >>")
    assert [values["b"] for values in repo.gets("api").values()] == [1, 1, 1, "new"]
    arguments = "chart.name=a", "values.a=<< shared.a >>", "values.labels.a=<< shared.a >>"
    repo.edit("add", "service", "web", *arguments)
    assert repo.gets("web")["new"] == {"a": 1, "labels": {"a": "1"}}
    repo.edit("add", "service", "job", *arguments, "--literal")
    assert repo.gets("job")["new"]["a"] == "<< shared.a >>"
    assert "holds a reference" in repo.refuses("set", "api", 'values["<< shared.a >>"]=1')


PROMOTE = "promote", "--from", "staging", "--to", "production"


def test_a_promotion_does_not_pass_over_a_remote_base(tmp_path):
    base = "resources: ['https://git.example.com/app.git//base?ref=%s']"
    files = {"new/kustomization.yaml": base % "v2", "old/kustomization.yaml": base % "v1"}
    repo = on_argocd(Repo(tmp_path, "services:\n  api:\n", files))
    web = "{chart: null, kustomize: old, overrides: {staging: {kustomize: new}}}"
    edit(repo.spec, "  api:\n", f"  api:\n  web: {web}\n")
    said = repo.refuses(*PROMOTE)
    assert "the base git.example.com/app.git//base stays: staging has v2" in said


def test_a_promotion_does_not_pass_over_sources_that_are_written_out(tmp_path):
    own = "argocd: {sources: [{repoURL: 'https://c.example.com', chart: a, targetRevision: %s}]}"
    web = f"{{chart: null, {own % '1.0.0'}, overrides: {{staging: {{{own % '2.0.0'}}}}}}}"
    repo = on_argocd(Repo(tmp_path, "services:\n  api:\n"))
    edit(repo.spec, "  api:\n", f"  api:\n  web: {web}\n")
    assert "the chart a stays: staging has 2.0.0" in repo.refuses(*PROMOTE)
