import json
import re
import shutil

import jsonschema
import pexpect
import pytest
import yaml

from gitopsmith.commands.scaffold import starter
from support import ROOT, run, tree, write
from support.deployed import on_fleet, shown
from support.starters import BLOCKS, GITOPSMITH, commit, init, shell
from support.tools import fleet_cluster

DOWN, ENTER, CLEAR = "\x1b[B", "\r", "\x15"
HUNG = 900  # seconds; nothing that works takes so long, however busy the machine


def spec_of(repo):
    return yaml.safe_load((repo / "gitopsmith.yaml").read_text())


def in_terminal(folder, *args):
    env = {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "LANG": "C.UTF-8"}
    arguments = ["init", str(folder), *args]
    return pexpect.spawn(GITOPSMITH, arguments, env=env, timeout=HUNG, dimensions=(40, 240))


def exit_code(terminal):
    terminal.expect(pexpect.EOF)
    return terminal.wait()


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
@pytest.mark.parametrize("blocks", ["", BLOCKS, *BLOCKS.split(",")])
def test_a_new_repo_is_up_to_date_and_has_no_warning(tmp_path, engine, blocks):
    repo = init(tmp_path / "shop", engine=engine, blocks=blocks)
    assert run("generate", "--check", "-f", repo).stderr == "deploy/ is up to date\n"
    assert set(filter(None, blocks.split(","))) < shown(repo)["staging"].keys()


def test_the_questions_are_asked_on_a_terminal_and_a_bad_answer_is_asked_again(tmp_path):
    terminal = in_terminal(tmp_path / "new")
    for question, keys in [
        ("project's name", f"{CLEAR}My Shop{ENTER}"),
        ("lowercase", f"{CLEAR}shop{ENTER}"),
        ("will pull this repo", f"{CLEAR}git@gitlab.example.com:acme/shop.git{ENTER}"),
        ("branch to deploy", ENTER),
        ("repo private", "y"),
        ("private chart repos", f"oci://registry.example.com/charts{ENTER}"),
        ("The engine", ENTER),
        ("Which names", DOWN + ENTER),
        ("The clusters, with", f"{CLEAR}dev, prod=Prod-EU{ENTER}"),
        ("Building blocks", f"{DOWN}{DOWN} {ENTER}"),
        ("GitLab CI", ENTER),
        ("install gitopsmith from", ENTER),
    ]:
        terminal.expect_exact(question)
        terminal.send(keys)
    assert exit_code(terminal) == 0
    spec = spec_of(tmp_path / "new")
    charts = {"secret": "shop-charts", "repos": ["oci://registry.example.com/charts"]}
    assert spec["project"] == {
        "name": "shop",
        "repo": "git@gitlab.example.com:acme/shop.git",
        "branch": "main",
        "engine": "fleet",
        "credentials": {"git": "shop-git", "charts": charts},
        "fleet": {"targetLabel": "management.cattle.io/cluster-display-name"},
    }
    assert spec["clusters"] == {"dev": {"target": "dev"}, "prod": {"target": "Prod-EU"}}
    assert list(spec["services"]) == ["gateway-api", "traefik", "hello"]
    assert (tmp_path / "new/.gitlab-ci.yml").exists()


def test_a_given_answer_is_not_asked_for_and_an_interrupt_leaves_nothing(tmp_path):
    terminal = in_terminal(tmp_path / "new", "--data", "name=shop")
    assert terminal.expect_exact(["will pull this repo", "project's name"]) == 0
    terminal.send("\x03")
    assert exit_code(terminal) == 1
    assert b"Traceback" not in terminal.before
    assert not (tmp_path / "new").exists()


def test_without_a_terminal_nothing_is_asked(tmp_path):
    assert "--defaults or --data" in run("init", tmp_path, code=2).stderr
    assert "KEY=VALUE" in run("init", tmp_path, "--data", "fleet", code=2).stderr
    run("init", tmp_path, "--data", "engine=argocd", "--data", "private_repo=no")
    assert spec_of(tmp_path)["project"].keys() == {"name", "repo", "branch", "engine"}


@pytest.mark.parametrize(
    ("key", "answer", "message"),
    [
        ("engin", "fleet", "did you mean engine?"),
        ("engine", "flux", "the answer for engine is not valid"),
        ("blocks", "istio", "the answer for blocks is not valid"),
        ("name", "My Shop", "lowercase"),
        ("name", "a" * 60, "over Fleet's limit"),
        ("repo", "https://me:hunter2@git.example.com/a.git", "no login"),
        ("repo", "https://hunter2@git.example.com/a.git", "no login"),
        ("repo", "ssh://me:hunter2@git.example.com/a.git", "no login"),
        ("install", "git+https://hunter2@git.example.com/a.git@v1", "no login"),
        ("branch", 'a"b', "use letters"),
        ("private_repo", "maybe", "true or false"),
        ("private_charts", "https://a.example.com, charts.example.com", "start each with"),
        ("clusters", " ", "one cluster at least"),
        ("clusters", "Dev", "NAME=TARGET"),
        ("clusters", "dev, dev=other", "twice"),
        ("clusters", "a=local, b=local", "one entry for each cluster"),
        ("install", "gitopsmith", "your own index"),
        ("install", "gitopsmith==0.2.0", "--data index="),
        ("install", "https://a.example.com/${{ secrets.X }}", "your own index"),
    ],
)
def test_a_bad_answer_is_named_and_nothing_is_written(tmp_path, key, answer, message):
    said = init(tmp_path / "new", code=1, **{key: answer}).output
    assert message in said
    assert "hunter2" not in said
    assert not (tmp_path / "new").exists()


def test_answers_that_look_like_other_types_stay_text(tmp_path):
    spec = spec_of(init(tmp_path, name="007", branch="1.10", clusters="no = 1e3,null"))
    assert (spec["project"]["name"], spec["project"]["branch"]) == ("007", "1.10")
    assert spec["clusters"] == {"no": {"target": "1e3"}, "null": {"target": "null"}}
    assert (
        f'_version: {starter.VERSION}\nblocks: []\nbranch: "1.10"'
        in (tmp_path / starter.ANSWERS).read_text()
    )


def test_a_clone_suggests_its_remote_without_the_login(tmp_path):
    script = "git init -qb trunk; git remote add origin https://token@gitlab.example.com/a/b.git"
    (folder := tmp_path / "My GitOps_Repo").mkdir()
    shell(script, folder)
    project = spec_of(init(folder))["project"]
    assert project["repo"] == "https://gitlab.example.com/a/b.git"
    assert (project["name"], project["branch"]) == ("my-gitops-repo", "trunk")


def test_an_installation_from_git_suggests_itself_for_ci(tmp_path, monkeypatch):
    origin = {"url": "https://git.example.com/gitopsmith.git", "vcs_info": {"commit_id": "ab12"}}
    files = {"METADATA": "Name: gitopsmith", "direct_url.json": json.dumps(origin)}
    write(tmp_path / "gitopsmith-1.dist-info", files)
    monkeypatch.syspath_prepend(tmp_path)
    assert starter.suggested_answers(tmp_path) == {"install": f"git+{origin['url']}@ab12"}


def test_an_example_url_and_a_folder_inside_a_repo_get_a_warning(tmp_path):
    shell("git init -q", tmp_path)
    said = run("init", tmp_path / "inner", "--defaults").stderr
    assert "project.repo is only an example" in said
    assert "inside the git repo" in said


def test_a_users_files_are_kept_and_ours_go_beside_them(tmp_path):
    theirs = tree(write(tmp_path, {"README.md": "Mine\n", ".github/renovate.json": "{}"}))
    said = run("init", tmp_path, "--defaults").stderr
    files = tree(tmp_path)
    assert theirs.items() <= files.items()
    assert {"README.md.new", "renovate.json5.new"} <= files.keys()
    assert "renovate.json5" not in files
    assert "The next steps are in " + str(tmp_path / "README.md.new") in said


@pytest.mark.parametrize(
    "path",
    ["gitopsmith.yaml", "charts/app/values.yaml", "charts", "deploy/bootstrap/gitrepo.yaml"],
)
def test_a_file_in_the_way_stops_init_before_it_writes(tmp_path, path):
    before = tree(write(tmp_path, {path: "mine: true\n"}))
    assert path in init(tmp_path, code=1).stderr
    assert tree(tmp_path) == before


def test_the_spec_points_editors_at_a_schema_that_accepts_it(tmp_path):
    first_line = (init(tmp_path, blocks=BLOCKS) / "gitopsmith.yaml").read_text().splitlines()[0]
    path = first_line.removeprefix("# yaml-language-server: $schema=")
    schema = json.loads((tmp_path / path).read_text())
    jsonschema.validate(spec_of(tmp_path), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(spec_of(tmp_path) | {"service": {}}, schema)


def test_git_marks_the_generated_files_and_only_those(tmp_path):
    listed = shell("git ls-files ':(attr:linguist-generated)'", commit(init(tmp_path))).split()
    generated = {f"deploy/{path}" for path in tree(tmp_path / "deploy")}
    assert set(listed) == generated | {starter.SCHEMA}


def test_the_first_service_has_the_whole_starter_chart(tmp_path):
    ours, original = tree(init(tmp_path) / "charts/app"), tree(ROOT / "templates/chart")
    assert ours == original


@pytest.mark.parametrize(
    ("match_by", "target"), [("name", "c-m-4x7k9q2w"), ("display-name", "prod-eu")]
)
def test_ranchers_clusters_are_found_by_either_name_and_in_either_workspace(
    tmp_path, match_by, target
):
    label = "management.cattle.io/cluster-display-name"
    clusters = [
        fleet_cluster("c-m-4x7k9q2w", {label: "prod-eu"}),
        fleet_cluster("local", {label: "local"}, workspace="fleet-local"),
    ]
    init(tmp_path, name="shop", match_by=match_by, clusters=f"hub=local, prod={target}")
    deployed = on_fleet(tmp_path, clusters)
    hosts = [each["shop", "hello"].values["config"]["PUBLIC_HOST"] for each in deployed.values()]
    assert sorted(hosts) == ["hello.hub.example.com", "hello.prod.example.com"]
    readme = (tmp_path / "README.md").read_text()
    assert f"| hub | `fleet-local` | `local` |\n| prod | `fleet-default` | `{target}` |" in readme


def test_copier_copy_on_the_git_url_and_the_command_it_names_give_the_same_repo(tmp_path):
    project = tmp_path / "gitopsmith.git"
    shutil.copytree(ROOT / "templates", project / "templates")
    shutil.copy(ROOT / "copier.yml", project)
    shell("git tag v0.1.0", commit(project))
    said = shell(f"copier copy --defaults git+file://{project} 'my copy/shop'", tmp_path)
    (command,) = re.findall(r"(?m)^ +(cd .*)", said)
    shell(command, tmp_path)
    assert tree(tmp_path / "my copy/shop") == tree(init(tmp_path / "shop", install=""))


def test_the_templates_copy_of_the_schema_is_current():
    path = f"templates/starter/files/{starter.SCHEMA}"
    assert (ROOT / path).read_text() == run("schema").stdout, f"run: gitopsmith schema > {path}"


def test_the_help_and_the_docs_name_every_question():
    said, page = run("init", "--help").stdout, (ROOT / "docs/guides/start-a-repo.md").read_text()
    for key in starter.questions():
        assert key in said
        assert f"| `{key}` |" in page


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ("https://me:hunter2@packages.example.com/simple", "no login"),
        ("--extra-index-url=https://packages.example.com/simple", "write it like"),
    ],
)
def test_the_index_is_a_bare_url_of_your_own(tmp_path, index, message):
    said = init(tmp_path / "new", code=1, install="gitopsmith==0.2.0", index=index).output
    assert message in said
    assert "hunter2" not in said
