"""Branches merge in git, as a forge would do it: with no driver and no run in between."""

import os
import random
import shutil
import subprocess

import pytest
import yaml

from support import CASES, edit, generated, run, tree, write
from support.preview import commit, git

PAIRS = int(os.environ.get("MERGE_PAIRS", 8))  # for each engine
SERVICES = ["api", "cache", "db", "web"]
CLUSTERS = ["dev", "eu", "us"]
SETTINGS = {
    "fleet": ["fleet: {values: configmap}"] * 3 + ["fleet: {values: inline}"],
    "argocd": ["argocd: {layout: applicationsets}"] * 3 + ["argocd: {layout: applications}"],
}
SPEC = """
version: 1
project: {name: p, repo: "https://git.example.com/p.git", engine: %s, %s}
include: [services/*.yaml]
groups: {production: }
clusters:
  dev: {shared: {domain: dev.example.com}}
  eu: {groups: [production], shared: {domain: eu.example.com}}
  us: {groups: [production], shared: {domain: us.example.com}}
"""
ENGINES = pytest.mark.parametrize("engine", SETTINGS)


def remote(repo, version="1.0.0"):
    return {"repo": f"https://{repo}.example.com", "name": "app", "version": version}


def service(rng):
    chart = rng.choice([remote("one"), remote("two"), {"path": "charts/echo"}])
    body = {"chart": chart, "values": {"replicas": 1, "image": {"tag": "v1"}}}
    for _ in range(rng.randrange(3)):
        rng.choice(EDITS)(body, rng)
    return body


def set_base(body, rng):
    body["values"][rng.choice(["replicas", "port"])] = rng.randrange(2, 1000)


def set_override(body, rng):
    layer = rng.choice(["production", *body.get("only", CLUSTERS)])
    body.setdefault("overrides", {})[layer] = {"values": {"replicas": rng.randrange(2, 1000)}}


def drop_overrides(body, rng):
    body["overrides"] = {}


def refer_to_cluster(body, rng):
    body["values"]["host"] = f"h{rng.randrange(1000)}.<< shared.domain >>"


def change_chart(body, rng):
    body["chart"] = remote(rng.choice(["one", "two", "three"]), f"1.{rng.randrange(1000)}.0")


def change_clusters(body, rng):
    body["only"] = rng.sample(CLUSTERS, rng.randint(1, 3))
    drop_overrides(body, rng)


def add_part(body, rng):
    if rng.random() < 0.5:
        body["manifests"] = "route.yaml"
    else:
        body["secrets"] = {"store": "vault", "keys": {"password": "/<< cluster.name >>/password"}}


def change_setting(body, rng):
    body |= rng.choice([{"protect": True}, {"sync": {"selfHeal": True}}, {"namespace": "other"}])


EDITS = [set_base, set_override, drop_overrides, refer_to_cluster, change_chart, change_clusters]
EDITS += [set_base, set_override, add_part, change_setting]
ROUTE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: "<< service.name >>"}
data: {host: "<< shared.domain >>"}
"""


class Team:
    """A repo with a file for each service, so that only the generated folder can conflict."""

    def __init__(self, root, engine, seed=0):
        self.root, self.rng = root, random.Random(seed)
        settings = SETTINGS[engine][seed % 4]
        write(root, {"gitopsmith.yaml": SPEC % (engine, settings), "route.yaml": ROUTE})
        shutil.copytree(CASES / "literals/charts/echo", root / "charts/echo")
        for name in SERVICES:
            self.put(name, service(self.rng))
        self.save()
        git(root, "tag", "start")

    def put(self, name, body):
        write(self.root, {f"services/{name}.yaml": yaml.dump({"services": {name: body}})})

    def change(self, name, how=None):
        body = yaml.safe_load((self.root / f"services/{name}.yaml").read_text())["services"][name]
        before = yaml.dump(body)
        while yaml.dump(body) == before:
            (how or self.rng.choice(EDITS))(body, self.rng)
        self.put(name, body)

    def add(self, name):
        self.put(name, service(self.rng))

    def remove(self, name):
        (self.root / f"services/{name}.yaml").unlink()

    def add_cluster(self):
        entry = "  asia: {groups: [production], shared: {domain: asia.example.com}}\n"
        edit(self.root / "gitopsmith.yaml", "  us:", f"{entry}  us:")

    def save(self):
        run("generate", "-f", self.root, "--allow-removal")
        commit(self.root)

    def branches(self, theirs, ours):
        for name, work in ("theirs", theirs), ("ours", ours):
            git(self.root, "checkout", "-q", "-B", name, "start")
            work()
            self.save()

    def tries(self, *command):
        try:
            git(self.root, *command)
        except subprocess.CalledProcessError:
            return False
        return True

    def assert_is_fresh(self, folder):
        run("generate", "-f", self.root, "-o", folder)
        assert generated(self.root / "deploy") == tree(folder / "deploy")


def independent_edits(team):
    rng = team.rng
    first, second = rng.sample(SERVICES, 2)
    new = rng.choice(["aaa", "batch", "cron", "queue", "zoo"])
    other = rng.choice(
        [lambda: team.change(second)] * 4
        + [lambda: team.add(new)] * 3
        + [lambda: team.remove(second)]
    )
    return rng.sample([lambda: team.change(first), other], 2)


@ENGINES
@pytest.mark.parametrize("seed", range(PAIRS))
def test_changes_to_two_services_merge_and_revert(engine, seed, tmp_path):
    team = Team(tmp_path, engine, seed)
    team.branches(*independent_edits(team))
    assert team.tries("merge", "theirs"), git(tmp_path, "diff")
    run("generate", "-f", tmp_path, "--check")
    assert team.tries("revert", "--no-edit", "theirs"), git(tmp_path, "diff")
    run("generate", "-f", tmp_path, "--check")


@ENGINES
@pytest.mark.parametrize("seed", range(PAIRS // 2))
@pytest.mark.parametrize("is_committed", [False, True])
def test_one_run_mends_the_merge_of_a_new_cluster_and_a_change(
    engine, seed, is_committed, tmp_path
):
    team = Team(tmp_path / "repo", engine, seed)
    how = team.rng.choice([set_base, refer_to_cluster, change_chart])
    other = team.rng.choice([lambda: team.change("db", how)] * 2 + [lambda: team.add("queue")])
    team.branches(*team.rng.sample([team.add_cluster, other], 2))
    team.tries("merge", "theirs")
    if is_committed:
        commit(team.root)
    merged = generated(team.root / "deploy")
    run("generate", "-f", team.root, "-o", tmp_path / "fresh")
    is_right = merged == tree(tmp_path / "fresh/deploy")
    run("generate", "-f", team.root, "--check", code=0 if is_right else 1)
    run("generate", "-f", team.root)
    team.assert_is_fresh(tmp_path / "fresh")


@ENGINES
@pytest.mark.parametrize("is_committed", [False, True])
@pytest.mark.parametrize("goes", ["cluster", "service"])
def test_a_merge_leaves_no_file_that_the_lock_has_forgotten(engine, goes, is_committed, tmp_path):
    team = Team(tmp_path / "repo", engine)
    for name in SERVICES:
        team.put(name, {"chart": remote("one"), "values": {"host": "<< shared.domain >>"}})
    team.save()
    git(team.root, "tag", "--force", "start")
    if goes == "service":
        team.branches(team.add_cluster, lambda: team.remove("db"))
    else:
        team.branches(
            lambda: team.put("queue", {"chart": remote("one"), "values": {"a": 1}}),
            lambda: edit(team.root / "gitopsmith.yaml", "  us:", "  #"),
        )
    team.tries("merge", "theirs")
    if goes == "service":
        git(team.root, "checkout", "ours", "--", "deploy/.gitopsmith.lock")
    if is_committed:
        commit(team.root)
    run("generate", "-f", team.root, "--check", code=1)
    run("generate", "-f", team.root, "--allow-removal")
    team.assert_is_fresh(tmp_path / "fresh")


@pytest.mark.parametrize("command", ["rebase", "cherry-pick", "merge --squash"])
def test_other_ways_to_merge_leave_no_bundle_of_a_dropped_cluster(command, tmp_path):
    team = Team(tmp_path / "repo", "fleet")
    team.add_cluster()
    team.save()
    git(team.root, "tag", "--force", "start")
    team.branches(
        lambda: edit(team.root / "gitopsmith.yaml", "  asia:", "  #"), lambda: team.add("queue")
    )
    assert not team.tries(*command.split(), "theirs")
    run("generate", "-f", team.root, "--allow-removal")
    team.assert_is_fresh(tmp_path / "fresh")


@ENGINES
def test_a_service_that_the_resolution_of_a_conflict_drops_is_a_removal(engine, tmp_path):
    team = Team(tmp_path / "repo", engine)
    team.branches(lambda: team.add("extra-a"), lambda: team.add("extra-b"))
    assert not team.tries("merge", "theirs")
    team.remove("extra-b")  # which the deployed side has
    assert "extra-b (release extra-b" in run("generate", "-f", team.root, code=1).stderr
    output = run("generate", "-f", team.root, "--allow-removal").stderr
    assert "has a merge conflict, and neither side is kept" in output
    team.assert_is_fresh(tmp_path / "fresh")
