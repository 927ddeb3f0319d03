"""The commands that read a spec, and those that read a repo, agree on what a folder deploys."""

import json
import random

import pytest

from support import helm, run, write
from support.applications import app, own
from support.fleet_repos import gitrepo
from support.preview import commit
from support.rendering import chart, config_map, names, render, repo

home, root, server = helm.home, helm.root, helm.server  # fixtures

SKIP_MARK = "# +argocd:skip-file-rendering\n"
FOREIGN_BRACES = {"app/templates/alert.yaml": "summary: {{ $labels.instance }}\n"}
REMOTE_BASE = "deploy@git.example.com:acme/base.git"


def rules_found(folder, code):
    return [
        finding["rule"]
        for finding in json.loads(run("lint", folder, "--format=json", code=code).stdout)
    ]


def test_a_comment_in_a_helmignore_hides_no_template(tmp_path):
    files = chart("app") | FOREIGN_BRACES | {"app/.helmignore": "# also in templates\n"}
    spec = repo(tmp_path / "spec", {"web": {"chart": {"path": "app"}}}, files)
    run("generate", "-f", spec)
    assert list(spec.glob("deploy/**/templates/alert.yaml"))

    written = write(tmp_path / "old", files | {"web.json": json.dumps(app(source=own("app")))})
    assert rules_found(written, code=1) == ["foreign-braces"]


def test_only_argocd_reads_a_helmignore(tmp_path):
    files = chart("app") | FOREIGN_BRACES | {"app/.helmignore": "alert.yaml\n"}
    argocd = write(tmp_path / "argocd", files | {"web.json": json.dumps(app(source=own("app")))})
    assert rules_found(argocd, code=0) == []
    fleet = write(tmp_path / "fleet", files | {"app/fleet.yaml": "name: web"})
    assert rules_found(fleet, code=1) == ["foreign-braces"]


def test_an_address_with_any_user_is_a_remote_base(tmp_path):
    files = {"app/kustomization.yaml": f"resources: [{REMOTE_BASE}]"}
    spec = repo(tmp_path / "spec", {"web": {"kustomize": "app"}}, files)
    run("generate", "-f", spec, "--engine", "argocd")
    assert "Fleet cannot fetch the remote base" in run("generate", "-f", spec, code=1).stderr
    assert rules_found(write(tmp_path / "old", files | {"app/fleet.yaml": ""}), code=0) == []


def rendered(server, root, engine, folders):
    """The names of the objects that `render` finds in git. `folders` has each one's `directory`."""
    services = {
        folder: {
            "chart": {"git": server.git_repo, "path": folder, "ref": "main"},
            "argocd": {"source": {"helm": None, "directory": directory}},
        }
        for folder, directory in folders.items()
    }
    return sorted(names(render(repo(root, services), "--engine", engine)))


def scanned(root, engine, folders, files):
    """The same from `inspect`. Each object is named after its file."""
    if engine == "fleet":
        entry = gitrepo(f"bundles: {json.dumps([{'base': folder} for folder in folders])}")
    else:
        sources = {folder: own(folder, directory=folders[folder]) for folder in folders}
        entry = "\n---\n".join(json.dumps(app(folder, sources[folder])) for folder in folders)
    result = run("inspect", write(root, files | {"entry.yaml": entry}), "--format=json")
    scan = json.loads(result.stdout)[engine]
    if engine == "fleet":
        deployed = scan["gitRepos"][0]["bundles"]
    else:
        deployed = [application["sources"][0] for application in scan["applications"]]
    return sorted(path for part in deployed for path in part["files"])


def manifests(*paths):
    return {path: config_map(path) for path in paths}


def test_argocd_skips_a_marked_file(server, root, tmp_path):
    files = manifests("app/a.yaml") | {"app/b.yaml": SKIP_MARK + config_map("app/b.yaml")}
    server.commit(files)
    assert rendered(server, root, "argocd", {"app": None}) == ["app/a.yaml"]
    assert scanned(tmp_path / "old", "argocd", {"app": None}, files) == ["app/a.yaml"]


def test_a_caret_negates_a_set_in_a_fleetignore(server, root, tmp_path):
    files = manifests("app/keep.yaml", "app/drop.yaml") | {"app/.fleetignore": "[^k]*.yaml"}
    server.commit(files)
    assert rendered(server, root, "fleet", {"app": None}) == ["app/keep.yaml"]
    assert scanned(tmp_path / "old", "fleet", {"app": None}, files) == ["app/keep.yaml"]


def test_render_says_that_argocd_fails_on_a_document_without_a_kind(server, root):
    server.commit({"app/a.yaml": "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n---\nno: kind"})
    source = {"git": server.git_repo, "path": "app", "ref": "main"}
    repo(root, {"web": {"chart": source, "argocd": {"source": {"helm": None}}}})
    assert "has no kind, so Argo CD fails" in render(root, "--engine", "argocd", code=1).stderr


SUBFOLDERS = ["", "sub/", "sub/deep/", ".hidden/", "keep/"]
FILE_NAMES = ["a.yaml", "keep.yaml", "b.yml", "c.json", "notes.md", ".dot.yaml"]
IGNORED = ["[^k]*.yaml", "*.yml", "sub/*", "deep", "#a.yaml", "a.yaml  ", "sub/a.yaml", "a.yaml/*"]
# Each folder keeps its first.json, since `render` refuses one that gives no object.
INCLUDED = ["", "", "*.json", "{first.json,sub/*}", "*.{yml,json}"]
EXCLUDED = ["", "", "*.yaml", "{a.yaml,sub/*}", "sub/*"]


def random_folder(chance, folder):
    files = manifests(f"{folder}/first.json")
    for subfolder in SUBFOLDERS:
        for name in chance.sample(FILE_NAMES, 3):
            path = f"{folder}/{subfolder}{name}"
            is_marked = chance.random() < 0.2 and not name.endswith(".json")
            files[path] = (SKIP_MARK if is_marked else "") + config_map(path)
        if chance.random() < 0.5:
            files[f"{folder}/{subfolder}.fleetignore"] = "\n".join(chance.sample(IGNORED, 2))
    if chance.random() < 0.3:
        files[f"{folder}/sub/{chance.choice(['fleet.yaml', 'deep/Chart.yaml'])}"] = "name: other"
    return files


def random_directory(chance):
    include, exclude = chance.choice(INCLUDED), chance.choice(EXCLUDED)
    return {"recurse": chance.random() < 0.7, "include": include, "exclude": exclude}


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_render_and_inspect_find_the_same_files_in_random_folders(server, root, tmp_path, engine):
    chance = random.Random(1)
    folders = {f"app{number}": random_directory(chance) for number in range(15)}
    files = {}
    for folder in folders:
        files |= random_folder(chance, folder)
    server.commit(files)

    deployed = scanned(tmp_path / "old", engine, folders, files)
    assert len(folders) < len(deployed) < len(files) / 2
    assert rendered(server, root, engine, folders) == deployed


def test_a_folder_with_an_at_sign_is_no_remote_base(tmp_path):
    files = {
        "k/kustomization.yaml": "resources: [app@v2/overlay]",
        "k/app@v2/overlay/kustomization.yaml": "resources: [a.yaml]",
        "k/app@v2/overlay/a.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
    }
    spec = repo(tmp_path, {"web": {"kustomize": "k"}}, files)
    run("generate", "-f", spec)
    assert list(spec.glob("deploy/**/app@v2/overlay/a.yaml"))


def test_diff_hides_what_a_spare_kustomization_file_makes_a_secret_of(tmp_path):
    files = {
        "gitopsmith.yaml": """
            version: 1
            project: {name: p, repo: "https://git.example.com/p.git"}
            clusters: {a: }
            services:
              web: {kustomize: k}  # gitopsmith: allow-secret
        """,
        "k/kustomization.yaml": "resources: []",
        "k/kustomization.prod.yaml": "secretGenerator: [{name: db, files: [db.txt]}]",
        "k/db.txt": "horse-battery",
    }
    commit(write(tmp_path, files))
    write(tmp_path, {"k/db.txt": "other-staple"})
    shown = run("diff", "-f", tmp_path).stdout
    assert "db.txt" in shown
    assert "horse" not in shown and "staple" not in shown
