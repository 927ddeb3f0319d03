"""`!file`, `!template`, `!include`, and globs in lists of files."""

import json

import pytest

from gitopsmith import pipeline
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.system.watch import Watched
from support import run, tree, write
from support.rendering import config_map
from support.specs import errors, resolved, warnings
from support.starters import commit, shell

SCRIPT = "#!/bin/sh\n\techo ${HOME} {{ x }} << cluster.name >> \\<< a.b >>  \n\n"
HEAD = """
version: 1
project: {name: p, repo: "https://git.example.com/p.git"}
defaults: {chart: {repo: "https://charts.example.com", name: app, version: 1.0.0}}
groups: {production: , eu: }
clusters: {a: , b: {groups: [production, eu]}, c: {groups: [production, eu]}}
"""


def values(text, files):
    return resolved(f"services: {{app: {{values: {text}}}}}", files)["a"]["app"]["values"]


def on_disk(root, services, files):
    return write(root, {"gitopsmith.yaml": f"{HEAD}services: {services}\n", **files})


def shown(root):
    return json.loads(run("show", "-f", root, "--format=json").stdout)["a"]["app"]


@pytest.mark.parametrize("saved", [SCRIPT, SCRIPT.replace("\n", "\r\n"), "\ufeff" + SCRIPT])
def test_a_file_arrives_as_it_is_and_a_template_with_its_references_filled_in(tmp_path, saved):
    services = "{app: {values: {raw: !file run.sh, filled: !template run.sh}}}"
    found = shown(on_disk(tmp_path, services, {"run.sh": saved.encode()}))["values"]
    filled = SCRIPT.replace("<< cluster.name >>", "a").replace("\\<<", "<<")
    assert found == {"raw": SCRIPT, "filled": filled}


def test_a_glob_gives_a_map_by_name_and_a_path_may_hold_references():
    files = {"a/x.sql": "1", "a/sub/y.sql": "2", "a/.hidden.sql": "", "b/z.sql": "3"}
    found = values("{f: !file << cluster.name >>/**/*.sql}", files)
    assert found == {"f": {"y.sql": "2", "x.sql": "1"}}


def test_included_data_merges_in_name_order_and_with_the_layers():
    files = {"d/2.json": '{\n\t"m": {"b": "<< cluster.name >>"}\n}', "d/1.yaml": "m: {a: 1, b: 1}"}
    files["d/3.yaml"] = "t: !file << file.dir >>/../t.txt"
    found = resolved(
        """
        shared: !include d/*
        services:
          app: {values: {m: {c: << shared.m.a >>}}, overrides: {a: {values: !include d/*}}}
        """,
        files | {"t.txt": "text"},
    )
    assert found["a"]["app"]["values"] == {"m": {"c": 1, "a": 1, "b": "a"}, "t": "text"}


def test_manifests_and_settings_take_files():
    files = {"m.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: !file s/*}"}
    files |= {"s/a.sh": "x", "chart.json": '{"version": 1.10}'}
    found = resolved("services: {app: {manifests: m.yaml, chart: !include chart.json}}", files)
    assert found["a"]["app"]["manifests"][0]["data"] == {"a.sh": "x"}
    assert found["a"]["app"]["chart"]["version"] == "1.10"


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("!file tex.txt", "did you mean text.txt?"),
        ("!file ../x", "is outside the repo"),
        ("!file deploy/x", "overlaps the generated folder"),
        ("!file a", "a is a folder"),
        ("!file nul.bin", "nul.bin is binary"),
        ("!file latin.txt", "latin.txt is binary, or its encoding is not UTF-8"),
        ("!file '*.none'", "*.none matches no file"),
        ("!file '*/same'", "matches two files with the name same"),
        ("!file conflict.txt", "conflict.txt:1:1: error: this file has conflict markers"),
        ("!template text.txt", "text.txt:2:3: error: shared.nope is not defined"),
        ("!include a/loop.yaml", "b/loop.yaml:1:4: error: files include each other in a cycle"),
    ],
)
def test_a_mistake_is_located(tmp_path, value, said):
    files = {"text.txt": "a\nb << shared.nope >>", "nul.bin": b"a\0", "latin.txt": b"\xe9"}
    files |= {"a/same": "", "b/same": "", "conflict.txt": "<<<<<<< a\n=======\n>>>>>>> b\n"}
    files |= {"a/loop.yaml": "k: !include b/loop.yaml", "b/loop.yaml": "k: !include a/loop.yaml"}
    on_disk(tmp_path, f"{{app: {{values: {{k: {value}}}}}}}", files)
    assert said in run("show", "-f", tmp_path, code=1).stderr


@pytest.mark.parametrize(
    ("text", "count", "said"),
    [
        ("[!include N, !include N]", 38, "past the limit|over the limit"),
        ("!include N", 50, "past the limit of 40 steps"),
        ("[" * 60 + "!include N" + "]" * 60, 3, "nested past the limit of 100 levels"),
    ],
)
def test_includes_cannot_expand_without_end(text, count, said):
    files = {f"f{n}": text.replace("N", f"f{n + 1}") for n in range(count)} | {f"f{count}": "1"}
    found = errors("services: {app: {values: {k: !include f0}}}", files)
    assert any(each in found for each in said.split("|"))


def test_a_secret_in_a_file_is_refused_and_its_path_is_not():
    body = "services: {app: {values: {password: !file Xk29dm3nfu8sLq}}}"
    assert not warnings(body, {"Xk29dm3nfu8sLq": "changeme"})
    said = errors(body, {"Xk29dm3nfu8sLq": "Zq81jd7ehw2mPk\n"})
    assert "Xk29dm3nfu8sLq looks like a password" in said
    assert "Zq81" not in said


def test_lists_of_files_take_globs_in_name_order():
    files = {"v/2.yaml": "a: 2", "v/1.yaml": "{a: 1, b: 1}"}
    files |= {f"m/{name}.yaml": config_map(name) for name in "ba"}
    body = "{valuesFiles: [v/*.yaml, {path: 'none/*', optional: true}], manifests: m/*.yaml}"
    found = resolved(f"services: {{app: {body}}}", files)["a"]["app"]
    assert found["values"] == {"a": 2, "b": 1}
    assert [each["metadata"]["name"] for each in found["manifests"]] == ["a", "b"]
    assert "n/* matches no file" in errors("services: {app: {valuesFiles: n/*}}")


def test_only_a_star_that_is_written_in_the_path_makes_a_glob():
    def loaded(path, files):
        listed = f"[{{path: '{path}', optional: true}}]"
        body = f"shared: {{host: '*.example'}}\nservices: {{app: {{valuesFiles: {listed}}}}}"
        return resolved(body, files)["a"]["app"]["values"]

    files = {"a.example.yaml": "a: 1"}
    assert loaded("*.example.yaml", files) == {"a": 1}
    assert loaded("*.example.yaml", files | {"*.example.yaml": "b: 1"}) == {"b": 1}
    assert loaded("<< shared.host >>.yaml", files) == {}
    assert loaded("?.other.yaml", files) == {}
    for path in "?.example.yaml", "[a].*.yaml":
        with pytest.raises(GitopsmithError, match="is taken as it is, and finds nothing"):
            loaded(path, files)


def test_a_glob_leaves_out_what_git_ignores(tmp_path):
    files = {".gitignore": "*.local", "s/a": "1", "s/b.local": "2"}
    shell("git init -q", on_disk(tmp_path, "{app: {values: {f: !file s/*}}}", files))
    assert shown(tmp_path)["values"] == {"f": {"a": "1"}}


def test_diff_and_watch_see_the_files(tmp_path):
    repo = on_disk(tmp_path, "{app: {values: {f: !file s/*}}}", {"s/a": "old"})
    shell("git init -q", repo)
    commit(repo)
    pipeline.resolve(source := Watched(repo), "gitopsmith.yaml", Problems())
    assert not source.changes()
    write(repo, {"s/a": "newer", "s/b": "added"})
    assert source.changes().keys() >= {"s/a", "s/*"}
    said = run("diff", "-f", repo).stdout
    assert 'values.f.a: "old" -> "newer"' in said
    assert '+ values.f.b: "added"' in said


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
@pytest.mark.parametrize(
    "setting",
    [
        "values: {board: !file board.json}",
        "manifests: m.yaml",
        "overrides: {production+eu: {values: {board: !file board.json}}}",
        "values: {l: [1]}, overrides: {eu: {values: {l: !append [!file board.json]}}}",
    ],
)
def test_a_large_file_that_clusters_share_is_stored_once(tmp_path, engine, setting):
    board = json.dumps({"panels": [{"title": f"panel {n}"} for n in range(7000)]}, indent=1)
    manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}, data: !file '*.json'}"
    on_disk(tmp_path, f"{{app: {{{setting}}}}}", {"board.json": board, "m.yaml": manifest})
    run("generate", "-f", tmp_path, "--engine", engine)
    assert len(board) > 200_000
    assert sum(text.count(b"panel 6999") for text in tree(tmp_path / "deploy").values()) == 1
