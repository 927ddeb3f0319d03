"""The guard follows the labels that a service is on, and never the names of groups or variants."""

import random
from itertools import product

import pytest

from gitopsmith import engines, pipeline
from gitopsmith.output import losses
from gitopsmith.output.lock import LOCK, blocks_of, text_of
from gitopsmith.output.past import Snapshot
from gitopsmith.problems.problem import Problems
from gitopsmith.system.source import Memory
from support import edit, run, tree, write
from support.guarded import CHARTS
from support.losing import KEEP, claim
from support.objects import documents, named
from support.preview import commit, spec

ENGINES = pytest.mark.parametrize("engine", ["fleet", "argocd"])
REMOTE = '{chart: {repo: "https://charts.example.com", name: app, version: 1.0.0}}'
SHOPS = "shops: {selector: {matchLabels: {kind: shop}}}"
FILES = CHARTS | {
    "claim.yaml": claim("data"),
    "kept.yaml": claim("data", KEEP),
    "map.yaml": documents(named("v1", "ConfigMap", "map")),
    "namespace.yaml": documents(named("v1", "Namespace", "shared")),
}


def lay_out(root, services, engine="argocd", defaults=REMOTE):
    body = f"""
        project: {{name: p, repo: "https://git.example.com/p.git", engine: {engine}}}
        defaults: {defaults}
        groups:
          pi: {{selector: {{matchLabels: {{hardware: pi}}}}}}
          early: {{selector: {{matchExpressions: [{{key: wave, operator: In, values: [a, b]}}]}}}}
        clusters: {{{SHOPS}}}
        services: {{{services}}}
    """
    return spec(root, body, FILES)


def generate(root, *flags, code=0):
    return run("generate", "-f", root, *flags, code=code).stderr


def changed(root, old, new, code=0):
    """What `generate` says after an edit. If it refuses, it has written nothing."""
    before = tree(root / "deploy")
    path = root / "gitopsmith.yaml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    said = generate(root, code=code)
    assert not code or tree(root / "deploy") == before
    return said


def install_lines(root):
    lines = (root / "deploy" / LOCK).read_text().splitlines()
    return [line for line in lines if line.startswith("removable till")]


@ENGINES
def test_a_group_that_only_changes_values_leaves_no_trace_in_what_is_installed(engine, tmp_path):
    generate(lay_out(tmp_path, "till: {only: [early]}", engine))
    [line] = install_lines(tmp_path)
    assert line.endswith(" if wave=a|b on shops")
    changed(tmp_path, "[early]", "[early], overrides: {pi: {values: {small: true}}}")
    changed(tmp_path, "early", "first")
    assert install_lines(tmp_path) == [line]


@ENGINES
@pytest.mark.parametrize(
    ("old", "new", "labels"),
    [
        ("[a, b]", "[a]", "wave in (a,b),wave!=a"),
        ("[early]", "[early], except: [pi]", "hardware=pi,wave in (a,b)"),
        ("[early]", "[early+pi]", "hardware!=pi,wave in (a,b)"),
        ("[early]", "[early], overrides: {pi: {enabled: false}}", "hardware=pi,wave in (a,b)"),
        ("only: [early]", "enabled: false", "wave in (a,b)"),
    ],
)
def test_a_change_that_takes_a_service_from_some_labels_is_a_removal(
    engine, old, new, labels, tmp_path
):
    generate(lay_out(tmp_path, "agent: , till: {only: [early]}", engine))
    said = changed(tmp_path, old, new, code=1)
    assert f"- till (release till in p), on shops where {labels}: it is no longer" in said
    assert "agent" not in said


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[a, b]", "[a, b, c]"),
        ("[early]", "[early, pi]"),
        ("only: [early]", ""),
        ("values: [a, b]}", "values: [a, b]}, {key: kind, operator: Exists}"),
    ],
)
def test_a_change_that_takes_it_from_no_cluster_is_none(old, new, tmp_path):
    generate(lay_out(tmp_path, "till: {only: [early]}"))
    assert "uninstall" not in changed(tmp_path, old, new)


def test_consent_to_one_narrowing_covers_no_other(tmp_path):
    generate(lay_out(tmp_path, "till: {except: []}"))
    edit(commit(tmp_path) / "gitopsmith.yaml", "except: []", "except: [pi]")
    generate(tmp_path, "--allow-removal")
    generate(tmp_path, "--check")
    assert "wave in (a,b)" in changed(tmp_path, "[pi]", "[pi, early]", code=1)


def test_a_part_that_leaves_some_labels_is_a_removal(tmp_path):
    generate(lay_out(tmp_path, "till: {manifests: [map.yaml]}"))
    said = changed(
        tmp_path, "manifests: [map.yaml]", "overrides: {pi: {manifests: map.yaml}}", code=1
    )
    assert "till (release till-manifests in p), on shops where hardware!=pi" in said


@ENGINES
@pytest.mark.parametrize(("only", "lost"), [("pi", None), ("pi+shops", "hardware=pi")])
def test_a_new_entry_takes_a_service_only_from_the_labels_that_had_it(engine, only, lost, tmp_path):
    generate(lay_out(tmp_path, f"agent: , till: {{only: [{only}]}}", engine))
    canary = "canary: {selector: {matchLabels: {kind: shop, ring: first}}}"
    said = changed(tmp_path, SHOPS, f"{canary}, {SHOPS}", code=int(bool(lost)))
    assert (f"till, on the clusters that canary now takes from shops where {lost}" in said) == bool(
        lost
    )


@ENGINES
@pytest.mark.parametrize(
    "service",
    [
        "{manifests: [map.yaml], overrides: {pi: {manifests: [claim.yaml]}}}",
        "{overrides: {pi: {manifests: [claim.yaml]}}, chart: {path: web}}",
        "{chart: {path: db}, values: {persist: true}, overrides: {pi: {values: {claim: other}}}}",
        "{chart: {path: db}, overrides: {pi+early: {values: {persist: true}}}}",
    ],
    ids=["a manifest", "a part", "a name", "a switch"],
)
def test_no_flag_accepts_variants_that_differ_in_data(engine, service, tmp_path):
    said = generate(lay_out(tmp_path, f"db: {service}", engine, "{}"), "--allow-removal", code=1)
    assert "a new label would delete the PersistentVolumeClaim data of db" in said
    assert not (tmp_path / "deploy").exists()


@ENGINES
@pytest.mark.parametrize(
    "service",
    [
        "{manifests: [map.yaml], overrides: {pi: {manifests: [kept.yaml]}}}",
        "{manifests: [claim.yaml], only: [pi]}",
        "{chart: {path: db}, values: {persist: true}, overrides: {pi: {values: {tag: small}}}}",
    ],
    ids=["kept", "whole", "the same"],
)
def test_variants_may_differ_in_all_else(engine, service, tmp_path):
    assert "label" not in generate(lay_out(tmp_path, f"db: {service}", engine, "{}"))


def test_rendered_data_is_compared_across_a_new_name_for_the_group(tmp_path):
    values = "values: {persist: true}, overrides: {pi: {values: {tag: small}}}"
    generate(lay_out(tmp_path, f"db: {{chart: {{path: db}}, {values}}}", defaults="{}"))
    commit(tmp_path)
    assert "uninstall" not in changed(tmp_path, "pi:", "arm:")
    said = changed(tmp_path, "persist: true", "persist: false", code=1)
    assert "the PersistentVolumeClaim data of db (release db), on shops: it leaves" in said


@pytest.mark.parametrize(("tenant", "is_harmed"), [("pi", True), ("pi+early", False)])
def test_a_namespace_may_leave_only_the_clusters_where_nothing_stays_in_it(
    tenant, is_harmed, tmp_path
):
    services = (
        "owner: {manifests: namespace.yaml, only: [shops]}, "
        f"tenant: {{manifests: map.yaml, only: [{tenant}]}}"
    )
    generate(lay_out(tmp_path, services, defaults="{namespace: shared}"))
    edit(commit(tmp_path) / "gitopsmith.yaml", "[shops]", "[early]")
    said = generate(tmp_path, "--allow-removal", code=int(is_harmed))
    assert ("and with it the objects of tenant" in said) == is_harmed


def test_data_is_compared_for_the_labels_of_clusters_that_change_hands(tmp_path):
    overrides = "{pi: {values: {tag: small}}, shops: {values: {persist: true}}}"
    service = f"db: {{chart: {{path: db}}, only: [early], overrides: {overrides}}}"
    generate(lay_out(tmp_path, service, defaults="{}"))
    canary = "canary: {selector: {matchLabels: {kind: shop, ring: first}}}"
    said = changed(commit(tmp_path), SHOPS, f"{canary}, {SHOPS}", code=1)
    assert "data of db (release db), on the clusters that canary now takes from shops where" in said


def test_a_lock_with_labels_that_cannot_be_read_is_refused(tmp_path):
    generate(lay_out(tmp_path, "till: {only: [pi]}"))
    edit(tmp_path / "deploy" / LOCK, "if hardware=pi", "if hardware==pi")
    assert "this line of the lock file is not valid" in generate(tmp_path, code=1)


def _random_spec(chance):
    def requirement():
        operator = chance.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        values = chance.sample(["x", "z", ""], chance.randint(1, 2)) if "In" in operator else []
        return {"operator": operator, "values": values}

    def selector():
        keys = chance.sample(["a", "b", "example.com/c"], chance.randint(1, 2))
        return {"matchExpressions": [requirement() | {"key": key} for key in keys]}

    groups = {name: {"selector": selector()} for name in ("one", "two", "three", "four")}
    first, second, third, fourth = chance.sample(list(groups), 4)
    till = {
        "overrides": {fourth: {"values": {"size": 1}}},
        "except": [third][: chance.randint(0, 1)],
    }
    till["only"] = chance.choice([[first], [first, second], ["shops"]])
    return f"""
        version: 1
        project: {{name: p, repo: "https://git.example.com/p.git", engine: argocd}}
        defaults: {REMOTE}
        groups: {groups}
        clusters: {{{SHOPS}}}
        services: {{agent: , till: {till}}}
    """


def test_the_losses_name_just_the_labels_that_lose_a_service():
    chance = random.Random(7)
    choices = product([None, "x", "z", "", "other"], repeat=3)
    pairs = (zip(["a", "b", "example.com/c"], values, strict=True) for values in choices)
    clusters = [{key: value for key, value in pair if value is not None} for pair in pairs]
    before, had, total = [], set(), 0
    for _ in range(60):
        source = Memory({"gitopsmith.yaml": _random_spec(chance).encode()})
        estate = pipeline.resolve(source, "gitopsmith.yaml", Problems())
        output = engines.build(estate, Problems())
        variants = estate.deployments_of("till")
        has = {
            index
            for index, labels in enumerate(clusters)
            if any(variant.reaches(labels) for variant in variants)
        }
        reported = losses.removed(before, output.installed)
        told = {
            index
            for index, labels in enumerate(clusters)
            if any(loss.labels.matches(labels) for loss in reported)
        }
        assert told == had - has
        assert bool(reported) == bool(told)
        total += bool(told)
        stored = Memory({f"deploy/{LOCK}": text_of(blocks_of(output))})
        before, had = Snapshot.within(stored, "deploy").lock.installed, has
    assert 20 < total < 59


@ENGINES
def test_no_label_may_take_away_a_namespace_in_which_a_service_stays(engine, tmp_path):
    owner = "base: {only: [pi], manifests: namespace.yaml}"
    root = lay_out(tmp_path, f"{owner}, db: {{only: [pi], namespace: shared}}", engine)
    generate(root)
    said = changed(root, "db: {only: [pi], ", "db: {", code=1)
    assert "a label that takes base away would delete its Namespace shared" in said
    assert "and with it the objects of db" in said
    changed(root, "base: {", "base: {protect: true, ")


@ENGINES
def test_a_live_label_may_name_only_data_that_is_kept(engine, tmp_path):
    root = lay_out(tmp_path, "db: {manifests: live.yaml}", engine)
    write(root, {"live.yaml": claim("data-<< live.labels.store >>")})
    assert "would rename this PersistentVolumeClaim" in generate(root, code=1)
    for harmless in claim("data-<< live.labels.store >>", KEEP), claim("data-<< live.name >>"):
        write(root, {"live.yaml": harmless})
        generate(root, "--allow-removal")


def test_a_group_that_contradicts_every_entry_is_refused(tmp_path):
    root = lay_out(tmp_path, "app: {}")
    assert "pi gets no cluster" in changed(root, "hardware: pi", "kind: kiosk", code=1)
