"""Edits of a spec whose groups go by labels."""

import itertools
import random
from copy import deepcopy

import pytest

from gitopsmith import pipeline
from gitopsmith.problems.problem import Problems
from support import edit, run, write
from support.editing import Repo
from support.labelled import GROUPS, LABELS, labelled_estate

HEAD = """\
version: 1
project: {name: shop, repo: "https://git.example.com/shop.git"}
defaults:
  chart: {repo: "https://charts.example.com", name: app, version: 1.0.0}
groups:
  early: {selector: {matchLabels: {wave: "1"}}}
  pi: {selector: {matchLabels: {hardware: pi}}}
clusters:
  lab:
  shops: {selector: {matchLabels: {kind: shop}}}
stages: [lab, early, shops]
"""
KINDS = {"": {}, "pi": {"hardware": "pi"}, "early": {"wave": "1"}}
KINDS["early+pi"] = KINDS["pi"] | KINDS["early"]


def shops(root, *overrides, more=""):
    lines = "".join(f"      {line}\n" for line in overrides)
    service = f"services:\n  till:\n    values: {{image: {{tag: v1}}}}\n    overrides:\n{lines}"
    write(root, {"gitopsmith.yaml": HEAD + service + more})
    return Repo(root)


def tag(layer, text):
    return f"{layer}: {{values: {{image: {{tag: {text}}}}}}}"


def resolved(repo):
    return pipeline.resolve_file(repo.spec, Problems())


def images(repo):
    """The image of a plain shop, one with a pi, an early one, and an early one with a pi."""
    estate = resolved(repo)
    entry = estate.spec.entries["shops"]
    variants = (entry.variant_for({"kind": "shop"} | labels) for labels in KINDS.values())
    return [estate.on(variant)["till"].values.plain()["image"] for variant in variants]


def tags(repo):
    return [image["tag"] for image in images(repo)]


def overrides(repo):
    return resolved(repo).spec.definitions["till"].node.plain()["overrides"]


def test_a_release_goes_through_a_label_stage_and_names_each_change_once(tmp_path):
    repo = shops(tmp_path, tag("lab", "v2"), "pi: {values: {threads: 2}}")
    said = repo.edit("promote", "--to", "early").stdout
    assert said == 'till on shops+early: values.image.tag: "v1" -> "v2"\n'
    assert tags(repo) == ["v1", "v1", "v2", "v2"]
    assert list(overrides(repo)) == ["lab", "pi", "early"]
    said = repo.edit("promote", "--to", "shops").stdout
    assert said == 'till on shops (not early): values.image.tag: "v1" -> "v2"\n'
    assert list(overrides(repo)) == ["lab", "pi", "early", "shops"]
    assert not repo.edit("promote", "--to", "shops").stdout


def test_an_override_that_reaches_another_stage_is_outranked_and_not_edited(tmp_path):
    repo = shops(tmp_path, tag("lab", "v2"), tag("pi", "v0"))
    repo.edit("promote", "--to", "early")
    assert tags(repo) == ["v1", "v0", "v2", "v2"]
    assert list(overrides(repo)) == ["lab", "pi", "early", "early+pi"]
    repo.edit("promote", "--to", "shops")
    assert tags(repo) == ["v2"] * 4
    assert overrides(repo)["pi"] == {"values": {"image": {"tag": "v0"}}}
    assert "shops+pi" in overrides(repo)


def test_a_rollback_of_the_last_stage_pins_the_earlier_one(tmp_path):
    repo = shops(tmp_path, tag("shops", "v1"))
    repo.commit()
    repo.edit("set", "till", "values.image.tag=v2", "--on", "shops")
    repo.commit()
    said = repo.edit("rollback", "till", "--on", "shops").stdout
    assert tags(repo) == ["v1", "v1", "v2", "v2"]
    assert "Other changes" not in said
    repo.commit()
    repo.edit("rollback", "till", "--on", "early")
    assert tags(repo) == ["v1"] * 4


def test_a_rollback_tells_apart_the_variants_that_only_the_past_had(tmp_path):
    repo = shops(tmp_path, tag("lab", "v1"), tag("pi", "v0"))
    repo.commit()
    repo.edit("unset", "till", "values.image.tag", "--on", "pi")
    repo.commit()
    repo.edit("rollback", "till", "--on", "early")
    assert tags(repo) == ["v1", "v1", "v1", "v0"]


def test_a_digest_that_other_stages_share_is_unset_in_a_combination(tmp_path):
    repo = shops(tmp_path, tag("lab", "v2"), "pi: {values: {image: {digest: old}}}")
    repo.edit("promote", "--to", "early")
    assert images(repo) == [{"tag": "v1"}, {"tag": "v1", "digest": "old"}, *[{"tag": "v2"}] * 2]


def test_source_variants_that_disagree_are_refused_by_name(tmp_path):
    repo = shops(tmp_path, tag("early", "v2"), tag("early+pi", "v3"))
    assert "shops+early and shops+early+pi differ" in repo.refuses("promote", "--to", "shops")
    repo.edit("promote", "--from", "early+pi", "--to", "shops")
    assert tags(repo) == ["v3", "v3", "v2", "v3"]


def test_set_writes_just_the_layer_that_it_is_given(tmp_path):
    repo = shops(tmp_path, tag("lab", "v1"))
    said = repo.edit("set", "till", "values.image.tag=v5", "--on", "pi+shops").stdout
    assert said == 'till on shops+pi: values.image.tag: "v1" -> "v5"\n'
    assert list(overrides(repo)) == ["lab", "shops+pi"]
    refusal = repo.refuses("set", "till", "values.image.tag=v6", "--on", "early")
    assert "pi+shops overrides values.image.tag" in refusal
    assert repo.edit("set", "till", "values.a=1").stdout.startswith("till on lab and shops: ")
    repo.edit("unset", "till", "values.image.tag", "--on", "shops+pi")
    assert tags(repo) == ["v1"] * 4


def test_set_leaves_a_values_file_that_other_variants_read(tmp_path):
    write(tmp_path, {"shops.yaml": "image: {tag: v3}\n"})
    repo = shops(tmp_path, "shops: {valuesFiles: [shops.yaml]}")
    repo.edit("set", "till", "values.image.tag=v4", "--on", "pi")
    assert tags(repo) == ["v3", "v4", "v3", "v4"]


def test_a_shared_value_is_set_in_a_label_group(tmp_path):
    more = "shared: {tag: v3}\n"
    repo = shops(tmp_path, tag("shops", "<< shared.tag >>"), more=more)
    said = repo.edit("set", "shared.tag=v4", "--on", "pi").stdout
    assert said == 'till on shops+pi: values.image.tag: "v3" -> "v4"\n'
    assert "pi overrides shared.tag" in repo.refuses("set", "shared.tag=v5", "--on", "shops")
    repo.edit("unset", "shared.tag", "--on", "pi")
    assert tags(repo) == ["v3"] * 4


def test_a_manifests_tag_moves_through_the_shared_value_of_a_label_stage(tmp_path):
    pod = (
        "{apiVersion: v1, kind: Pod, metadata: {name: a},"
        " spec: {containers: [{name: a, image: 'a:<< shared.tag >>'}]}}"
    )
    spec = HEAD.replace("  lab:", "  lab: {shared: {tag: v2}}")
    spec += "shared: {tag: v1}\nservices: {till: {manifests: pod.yaml}}\n"
    write(tmp_path, {"gitopsmith.yaml": spec, "pod.yaml": pod})
    repo = Repo(tmp_path)
    assert repo.edit("promote", "--to", "early").stdout.startswith("till on shops+early: ")
    assert repo.edit("promote", "--to", "shops").stdout.startswith("till on shops (not early): ")


def test_rename_and_remove_follow_combinations_and_yields_to(tmp_path):
    more = "  fan: {only: [shops+pi]}\n"
    repo = shops(tmp_path, tag("pi + shops", "v2"), tag("early", "v3"), more=more)
    kiosks = "  kiosks: {selector: {matchLabels: {size: s}}, yieldsTo: [shops]}\nstages:"
    edit(repo.spec, "stages:", kiosks)
    repo.edit("generate")
    for kind, old, new in ("cluster", "shops", "stores"), ("service", "fan", "cooler"):
        assert "0 added, 0 updated" in repo.edit("rename", kind, old, new, "--dry-run").stderr
        repo.edit("rename", kind, old, new)
    text = repo.spec.read_text()
    assert all(part in text for part in ("pi+stores:", "only: [stores+pi]", "yieldsTo: [stores]"))
    said = repo.edit("remove", "cluster", "stores", "--allow-removal").stdout
    assert said == "stores loses till and cooler\n"
    assert "stores" not in repo.spec.read_text()


def test_add_and_remove_name_the_labels_that_a_service_goes_by(tmp_path):
    repo = shops(tmp_path, tag("pi", "v2"))
    added = repo.edit("add", "service", "fan", "--only", "pi", "chart.version=1.0.0")
    assert added.stdout == "fan goes to shops+pi\n"
    assert (
        repo.edit("add", "cluster", "bench", "--group", "pi").stdout == "bench gets till and fan\n"
    )
    removed = repo.edit("remove", "service", "till", "--allow-removal")
    assert removed.stdout == "till leaves lab, shops and bench\n"


def real_clusters():
    """The labels of each kind of cluster that the random specs can tell apart."""
    for values in itertools.product(*([*values, None] for values in LABELS.values())):
        labels = {key: value for key, value in zip(LABELS, values, strict=True) if value}
        yield from (labels | {"kind": kind} for kind in ("shop", "kiosk"))


def running(repo):
    """The values of each service, by each real cluster's entry and labels."""
    estate = resolved(repo)
    clusters = {("lab", ()): estate.spec.entries["lab"]}
    for labels in real_clusters():
        entry = estate.spec.entries[labels["kind"] + "s"]
        clusters[entry.name, tuple(labels.items())] = entry.variant_for(labels)
    return {
        key: {name: deployment.values.plain() for name, deployment in estate.on(cluster).items()}
        for key, cluster in clusters.items()
    }


def stage_of(spec, entry, labels):
    by_label = [name for name in spec["groups"] if GROUPS[name][1](dict(labels))]
    layers = [entry] if entry == "lab" else [entry, *by_label]
    return next((stage for stage in spec["stages"] if stage in layers), None)


def staged_spec(seed):
    """A random labelled estate with stages, and tags in many layers. `lab` has the newest."""
    choose = random.Random(seed)
    estate = labelled_estate(seed)
    spec = estate.spec
    groups = [name for name in spec["groups"] if name not in ("pi", "pilot")]
    spec["stages"] = ["lab", *choose.sample(groups, min(len(groups), 2)), "shops"]
    if {"early", "late"} <= set(spec["stages"]):  # they leave no cluster for `shops`
        spec["stages"].pop()
    for service in spec["services"].values():
        layers = service.setdefault("overrides", {})
        service["values"]["image"] = {"tag": "1.0.0"}
        for index, settings in enumerate(layers.values()):
            if choose.random() < 0.7:
                settings["values"]["image"] = {"tag": f"1.{index + 1}.0"}
        layers.setdefault("lab", {"values": {}})["values"]["image"] = {"tag": "9.0.0"}
    return estate


def with_new_tags(before, spec, goal, services):
    """What each cluster must run once some services have come to a stage."""
    wanted = deepcopy(before)
    for cluster, running_there in wanted.items():
        if stage_of(spec, *cluster) == goal:
            for name in running_there.keys() & services:
                running_there[name]["image"] = {"tag": "9.0.0"}
    return wanted


@pytest.mark.parametrize("seed", range(12))
def test_a_promotion_moves_each_cluster_of_its_stage_and_no_other(tmp_path, seed):
    estate = staged_spec(seed)
    estate.write(tmp_path, engine=("fleet", "argocd")[seed % 2])
    repo = Repo(tmp_path)
    now = running(repo)
    arriving = set(now["lab", ()])
    for stage in estate.spec["stages"][1:]:
        in_stage = (now[cluster] for cluster in now if stage_of(estate.spec, *cluster) == stage)
        arriving &= {name for services in in_stage for name in services}
        for name in sorted(arriving):
            run("promote", name, "--to", stage, "-f", repo.spec)
            now = with_new_tags(now, estate.spec, stage, {name})
            assert running(repo) == now


@pytest.mark.parametrize("seed", range(12, 20))
def test_a_rollback_takes_back_each_cluster_of_its_stage_and_no_other(tmp_path, seed):
    estate = staged_spec(seed)
    estate.write(tmp_path)
    repo = Repo(tmp_path)
    past = running(repo)
    repo.commit()
    service = estate.spec["services"]["s0"]
    service["values"]["image"] = {"tag": "9.0.0"}
    for settings in service["overrides"].values():
        settings["values"].pop("image", None)
    estate.write(tmp_path)
    wanted = running(repo)
    for stage in reversed(estate.spec["stages"][1:]):
        going = [key for key in past if stage_of(estate.spec, *key) == stage and "s0" in past[key]]
        if going:
            run("rollback", "s0", "--on", stage, "-f", repo.spec)
        for cluster in going:
            wanted[cluster]["s0"] = past[cluster]["s0"]
        assert running(repo) == wanted


@pytest.mark.parametrize("selector", ['{wave: "1"}', '{wave: "1", kind: shop}'])
def test_a_rollback_follows_a_group_through_its_rename(tmp_path, selector):
    repo = shops(tmp_path, tag("early", "v2"))
    repo.commit()
    repo.edit("set", "till", "values.image.tag=v3", "--on", "early")
    repo.commit()
    repo.spec.write_text(repo.spec.read_text().replace("early", "canary"))
    edit(repo.spec, '{wave: "1"}', selector)
    repo.edit("generate")
    repo.commit()
    repo.edit("rollback", "till", "--on", "canary")
    assert tags(repo) == ["v1", "v1", "v2", "v2"]


def test_a_service_is_switched_off_for_a_label_group_that_is_no_stage(tmp_path):
    repo = shops(tmp_path, tag("lab", "v2"))
    repo.edit("set", "till", "enabled=false", "--on", "pi", "--allow-removal")
    assert overrides(repo)["pi"] == {"enabled": False}


def test_the_pin_for_a_held_variant_reaches_no_other_entry(tmp_path):
    body = """\
groups:
  prod:
  pi: {selector: {matchLabels: {hardware: pi}}}
clusters:
  eu: {groups: [prod], selector: {matchLabels: {region: eu}}}
  us: {groups: [prod], selector: {matchLabels: {region: us}}}
stages: [eu, prod]
services:
  till:
    values: {image: {tag: v1}}
    overrides:
      eu: {values: {image: {tag: v2}}}
      us+pi: {hold: INC-1}
"""
    write(tmp_path, {"gitopsmith.yaml": HEAD.partition("groups:")[0] + body})
    repo = Repo(tmp_path)
    repo.edit("promote", "--to", "prod")
    estate = resolved(repo)
    got = [
        estate.on(entry.variant(groups))["till"].values.plain()["image"]["tag"]
        for entry in estate.spec.entries.values()
        for groups in ([], ["pi"])
    ]
    assert got == ["v2", "v2", "v2", "v1"]
