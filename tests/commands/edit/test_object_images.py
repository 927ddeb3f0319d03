"""Images outside Helm values. What runs is read from `render`, and so from kustomize itself."""

import re

import pytest

from support import run, write
from support.editing import STAGES, Repo

PROMOTE = "promote", "--from", "staging", "--to", "production"
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: api}\nspec:\n"
POD += "  containers:\n    - {name: a, image: %s}\n"
OVERLAYS = """
services:
  api:
    chart: null
    kustomize: k/staging
    overrides: {production: {kustomize: k/production}}
"""
MANIFESTS = """
services:
  api:
    chart: null
    overrides: {staging: {manifests: s.yaml}, production: {manifests: p.yaml}}
"""


def images(repo):
    def on(cluster):
        objects = run("render", "api", "--cluster", cluster, "-f", repo.spec).stdout
        return " ".join(re.findall(r"""image: ["']?([^"'\s]+)""", objects))

    return [on(each) for each in ("staging", "prod-eu", "prod-us")]


def overlays(root, staging, production, text=OVERLAYS, file="kustomization.yaml"):
    files = {
        "k/base/kustomization.yaml": "resources: [pod.yaml]",
        "k/base/pod.yaml": POD % "'acme/api:1.0'",
    }
    for name, own in ("staging", staging), ("production", production):
        files[f"k/{name}/{file}"] = f"resources: [../base]\n{own}\n"
    return Repo(root, text, files)


NEW = "images: [{name: acme/api, newTag: '1.10'}]"
DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("staging", "production", "wanted"),
    [
        (NEW, "images:\n  - name: acme/api\n    newTag: '1.9'  # why", "acme/api:1.10"),
        (NEW, "", "acme/api:1.10"),
        (NEW, "images:\n  - name: other\n    newTag: x", "acme/api:1.10"),
        (NEW, f"images: [{{name: acme/api, newName: p.io/a, digest: '{DIGEST}'}}]", "p.io/a:1.10"),
        (f"images: [{{name: acme/api, digest: '{DIGEST}'}}]", NEW, f"acme/api@{DIGEST}"),
        (f"patches: [{{patch: {POD % 'acme/api:2'!r}}}]".replace("'", '"'), NEW, "acme/api:2"),
    ],
)
def test_a_kustomization_gets_the_version_in_its_own_images(tmp_path, staging, production, wanted):
    repo = overlays(tmp_path, staging, production)
    before = images(repo)[0]
    assert f'-> "{wanted}"' in repo.edit(*PROMOTE).stdout
    assert images(repo) == [before, wanted, wanted]
    assert list(repo.diff) == ["k/production/kustomization.yaml"]
    assert "needs no change" in repo.edit(*PROMOTE).stderr


@pytest.mark.parametrize("file", ["kustomization.yml", "Kustomization"])
def test_a_kustomization_is_edited_under_its_own_name(tmp_path, file):
    repo = overlays(tmp_path, NEW, "", file=file)
    repo.edit(*PROMOTE)
    assert list(repo.diff) == [f"k/production/{file}"]


def test_an_overlay_that_others_read_is_left_and_named(tmp_path):
    repo = overlays(tmp_path, NEW, "", STAGES + OVERLAYS)
    said = repo.refuses("promote", "--to", "prod-eu")
    assert "the image api stays: prod-us would get it too" in said
    assert "nothing can move" in said


@pytest.mark.parametrize("own", ["[]", "[acme/api=p.io/api:1.5]", "[other:1]"])
def test_argo_cds_own_images_move_and_can_serve_a_canary(tmp_path, own):
    text = f"""
    services:
      api:
        chart: null
        kustomize: k/production
        overrides:
          staging: {{argocd: {{source: {{kustomize: {{images: ["acme/api:2.0"]}}}}}}}}
          production: {{argocd: {{source: {{kustomize: {{images: {own}}}}}}}}}
    """
    repo = overlays(tmp_path, "", "", text)
    repo.spec.write_text(
        repo.spec.read_text().replace("name: shop,", "name: shop, engine: argocd,")
    )
    run("generate", "-f", repo.spec, "--allow-removal")
    before = repo.gets("api", "argocd")["prod-us"]
    repo.edit("promote", "--from", "staging", "--to", "prod-eu")
    after = repo.gets("api", "argocd")
    wanted = {"[]": ["acme/api:2.0"], "[other:1]": ["other:1", "acme/api:2.0"]}
    assert after["prod-eu"]["source"]["kustomize"]["images"] == wanted.get(
        own, ["acme/api=p.io/api:2.0"]
    )
    assert after["prod-us"] == before


def test_an_image_in_a_manifest_moves_in_its_own_file(tmp_path):
    other = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n---\n"
    files = {"s.yaml": POD % "s.io/api:2", "p.yaml": other + POD % '"<< cluster.name >>.io/api:1"'}
    repo = Repo(tmp_path, MANIFESTS, files)
    repo.edit(*PROMOTE)
    assert images(repo) == ["s.io/api:2", "prod-eu.io/api:2", "prod-us.io/api:2"]
    assert (tmp_path / "p.yaml").read_text() == files["p.yaml"].replace("api:1", "api:2")


def test_a_manifest_with_another_image_is_named(tmp_path):
    repo = Repo(tmp_path, MANIFESTS, {"s.yaml": POD % "valkey:8", "p.yaml": POD % "redis:7"})
    assert "the image redis stays: staging runs valkey instead" in repo.refuses(*PROMOTE)


def test_a_tag_from_a_shared_value_moves_unless_more_depends_on_it(tmp_path):
    text = STAGES + "shared: {tag: '1.9'}\nservices:\n  api: {chart: null, manifests: a.yaml}\n"
    repo = Repo(tmp_path, text, {"a.yaml": POD % '"api:<< shared.tag >>"'})
    repo.edit("set", "shared.tag=1.10", "--on", "staging")
    repo.edit("promote", "--to", "prod-eu")
    assert images(repo) == ["api:1.10", "api:1.10", "api:1.9"]
    assert "downgrade" in repo.refuses("promote", "--from", "production", "--to", "staging")
    repo.edit("add", "service", "web", "chart.name=a", "values.a=<< shared.tag >>", "--references")
    said = repo.refuses("promote", "--to", "production")
    assert "other values depend on shared.tag too" in said
    repo.edit(*said.split("`")[1].split()[1:])
    assert images(repo) == ["api:1.10"] * 3


def test_a_rollback_reaches_a_kustomization(tmp_path):
    repo = overlays(tmp_path, NEW, "")
    repo.commit()
    repo.edit(*PROMOTE)
    repo.commit()
    repo.edit("rollback", "api", "--on", "production")
    assert images(repo) == ["acme/api:1.10", "acme/api:1.0", "acme/api:1.0"]


@pytest.mark.parametrize(
    "own", ["transformers: [t.yaml]", "replacements: [{targets: [{fieldPaths: [spec.0.image]}]}]"]
)
def test_an_image_that_a_later_step_of_the_build_sets_is_named(tmp_path, own):
    write(tmp_path, {"k/production/t.yaml": "imageTag: {name: acme/api, newTag: '1.5'}"})
    repo = overlays(tmp_path, NEW, own)
    assert "the image api stays" in repo.refuses(*PROMOTE)
