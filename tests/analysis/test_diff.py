import re

import pytest
import yaml

from gitopsmith.base import limits
from support import copy_case, edit, run, write
from support.preview import commit, data, refusal, spec, text

ENGINES = ["fleet", "argocd"]
PROJECT = 'project: {name: p, repo: "https://git.example.com/p.git"%s}'
OBJECT = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {k: %s}}"


@pytest.fixture
def iot(tmp_path):
    return commit(copy_case("iot", tmp_path))


def changed(root, old, new, files=None):
    return spec(commit(spec(root, old, files)), new)


def fields(root, *args):
    found = (field for each in data(root, "diff", *args) for field in each["fields"])
    return {field["key"]: (field["old"], field["new"]) for field in found}


@pytest.mark.parametrize("engine", ENGINES)
def test_the_mqtt_port_of_one_cluster_changes_exactly_its_four_users(iot, engine):
    edit(iot / "gitopsmith.yaml", "port: 11883", "port: 21883")
    found = data(iot, "diff", "--engine", engine)
    assert [(each["cluster"], each["service"], each["change"]) for each in found] == [
        ("prod-us", service, "changed") for service in ("traefik", "emqx", "telegraf", "backend")
    ]
    key = "values.config.GW_EMQX_PORT"
    assert found[3]["fields"] == [{"key": key, "old": "11883", "new": "21883"}]


def test_a_refactoring_changes_nothing(iot):
    edit(iot / "gitopsmith.yaml", "[emqx, redis]", "[redis, emqx]\n    sync: {prune: true}")
    edit(iot / "gitopsmith.yaml", "host: api.<< shared.domain >>", "host: << shared.api >>")
    edit(iot / "gitopsmith.yaml", "shared:\n", "shared:\n  api: api.<< shared.domain >>\n")
    (iot / "manifests/emqx/route.yaml").rename(iot / "manifests/emqx/http.yaml")
    assert text(iot, "diff") == "No deployment changes against HEAD.\n"
    assert data(iot, "diff") == []


def test_value_files_manifests_and_local_charts_are_compared(iot):
    edit(iot / "values/telegraf.yaml", "tplVersion: 2", "tplVersion: 3")
    edit(iot / "manifests/emqx/route.yaml", "18083", "80")
    write(iot, {"charts/app/templates/new.txt": "hi\n", "charts/app/logo.png": b"\0\xff"})
    found = fields(iot)
    assert found.pop('chartFiles["logo.png"]')[1].startswith("binary, sha256 ")
    assert found == {
        "values.tplVersion": (2, 3),
        'manifests["HTTPRoute/emqx"].spec.rules.0.backendRefs.0.port': (18083, 80),
        'chartFiles["templates/new.txt"]': (None, "hi\n"),
    }


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        ("values: {v: 1}", "values: {v: true}", {"values.v": (1, True)}),
        ("values: {v: 1}", "values: {v: '1'}", {"values.v": (1, "1")}),
        ("", "values: {image: {tag: x}}", {"values.image.tag": (None, "x")}),
        ("values: {l: [a]}", "values: {l: [b, a]}", {"values.l": (["a"], ["b", "a"])}),
        ("", "sync: {auto: false}", {"sync.auto": (True, False)}),
        ("", "sync: {timeout: 5}", {"sync.timeout": (None, 5)}),
        ("skipCrds: true", "", {"skipCrds": (True, False)}),
        ("protect: true", "", {"protect": (True, False)}),
        ("", "valuesFrom: [{secret: s}]", {"valuesFrom": ([], [{"secret": "s"}])}),
        ("", "namespaceLabels: {k: v}", {"namespaceLabels.k": (None, "v")}),
        ("", "fleet: {paused: true}, argocd: {x: 1}", {"fleet.paused": (None, True)}),
        (
            "secrets: {store: s, keys: {k: a}}",
            "secrets: {store: s, keys: {k: b}}",
            {"externalSecret.spec.data.0.remoteRef.key": ("a", "b")},
        ),
        (
            "manifestsBefore: [1.yaml]",
            "manifestsBefore: [1.yaml, 2.yaml]",
            {'manifestsBefore["ConfigMap/c"].data.k': ("one", "two")},
        ),
    ],
)
def test_every_setting_is_compared_by_value_and_type(tmp_path, old, new, wanted):
    files = {"1.yaml": OBJECT % ("c", "one"), "2.yaml": OBJECT % ("c", "two")}
    old, new = (f"services: {{app: {{{each}}}}}" for each in (old, new))
    assert repr(fields(changed(tmp_path, old, new, files))) == repr(wanted)


def test_a_kustomizations_base_is_compared(tmp_path):
    files = {"k/kustomization.yaml": "resources: [../base.yaml]", "base.yaml": OBJECT % ("c", "a")}
    root = commit(spec(tmp_path, "services: {app: {chart: null, kustomize: k}}", files))
    edit(root / "base.yaml", "k: a", "k: b")
    assert list(fields(root)) == ['kustomizeFiles["base.yaml"]']


def test_values_are_no_change_to_a_service_without_a_chart(tmp_path):
    body = "defaults: {manifests: m.yaml, values: {v: %s}}"
    assert not fields(changed(tmp_path, body % 1, body % 2, {"m.yaml": OBJECT % ("c", "v")}))


def test_null_is_told_from_absent(tmp_path):
    root = changed(tmp_path, "", "services: {app: {values: {v: null}}}")
    [field] = data(root, "diff")[0]["fields"]
    assert field == {"key": "values.v", "old": None, "new": None, "null": "new"}
    assert "+ values.v: null" in text(root, "diff")


def test_a_live_value_is_a_placeholder(tmp_path):
    body = "clusters: {a: {selector: {matchLabels: {k: v}}}}\nservices: {app: {values: {v: %s}}}"
    root = changed(tmp_path, body % "x", body % "<< live.name >>")
    assert fields(root) == {"values.v": ("x", "<< live.name >>")}


def test_clusters_share_what_they_have_in_common(tmp_path):
    body = f"clusters: {{{', '.join(f'c{at}: ' for at in range(9))}}}\nservices: {{app: %s}}"
    new = "{values: {v: 2}, overrides: {c3: {values: {w: 3}}}}"
    assert text(changed(tmp_path, body % "{values: {v: 1}}", body % new), "diff").split("\n") == [
        "changed app on all 9 clusters",
        "  values.v: 1 -> 2",
        "",
        "changed app on c3",
        "+ values.w: 3",
        "",
        "Against HEAD: 0 added, 9 changed, 0 removed, on 9 clusters.",
        "",
    ]


def test_long_text_shows_only_the_lines_around_a_change(tmp_path):
    lines = [f"line {at}" for at in range(50)]
    old, new = (
        yaml.dump({"services": {"app": {"values": {"v": "\n".join(each)}}}})
        for each in (lines, [*lines[:20], "--x", *lines[21:]])
    )
    assert text(changed(tmp_path, old, new), "diff").split("\n")[1:8] == [
        "  values.v:",
        "    line 18",
        "    line 19",
        "-   line 20",
        "+   --x",
        "    line 21",
        "    line 22",
    ]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("services: {app: , db: }", "services: {app: }"),
        ("services: {app: }", "services: {web: }"),
        ("", "services: {app: {release: r}}"),
        ("", "services: {app: {namespace: other}}"),
        ("", "services: {app: {names: {chart: kept}}}"),
        ("services: {app: {manifests: m.yaml}}", ""),
        ("clusters: {a: , b: }", ""),
        ("", "clusters: {a: {target: other}}"),
        ("", "clusters: {a: {workspace: other}}"),
        ("", "clusters: {b: {target: a}}"),
        ("clusters: {a: {selector: {}}}", "clusters: {a: {selector: {matchLabels: {k: v}}}}"),
        ("", PROJECT.replace("name: p", "name: q") % ""),
        ("", PROJECT % ", rootName: other"),
        ("", PROJECT % ", argocd: {layout: applications}"),
        ("", PROJECT % ", fleet: {values: inline}"),
        ("", "services: {app: {values: {v: 1}}}"),
    ],
)
def test_whatever_generate_calls_a_removal_stands_out(tmp_path, old, new, engine):
    run("generate", "-f", spec(tmp_path, old, {"m.yaml": OBJECT % ("c", "v")}), "--engine", engine)
    root = spec(commit(tmp_path), new)
    shown = text(root, "diff", "--engine", engine)
    markdown = text(root, "diff", "--engine", engine, "--format", "markdown")
    marked = any("uninstalls" in each for each in data(root, "diff", "--engine", engine))
    said = run("generate", "-f", root, "--engine", engine, "--allow-removal").stderr
    removals = re.findall("^uninstalls (.*)", said, re.MULTILINE)
    listed = re.findall("^- (.*)", shown.partition("UNINSTALLS:")[2], re.MULTILINE)
    assert sorted(listed) == sorted(removals)
    assert marked == ("[!CAUTION]" in markdown) == bool(removals)
    assert bool(re.match("REMOVED|RENAMED|CHANGED WITH A REMOVAL", shown)) == bool(removals)
    # Regenerating in between makes no difference.
    assert text(root, "diff", "--engine", engine) == shown


def test_another_engine_uninstalls_everything(tmp_path):
    root = changed(tmp_path, "", PROJECT % ", engine: argocd")
    project, app = data(root, "diff")
    assert project["fields"] == [{"key": "project.engine", "old": "fleet", "new": "argocd"}]
    assert "engine or layout changes" in app["uninstalls"][0]


def test_a_rename_is_named_and_its_other_changes_are_kept(tmp_path):
    old, new = "{app: {values: {v: 1}}}", "{web: {release: app, values: {v: 2}}}"
    root = changed(tmp_path, f"services: {old}", f"services: {new}")
    assert text(root, "diff").startswith("RENAMED app to web on a\n  values.v: 1 -> 2\n\nThis")
    kinds = [(each["change"], each.get("renamedTo")) for each in data(root, "diff")]
    assert kinds == [("added", None), ("removed", "web")]


def test_the_order_of_selectors_counts_and_that_of_their_terms_does_not(tmp_path):
    a, b = "a: {selector: {matchLabels: {%s}}}", "b: {selector: {matchLabels: {m: x}}}"
    old, new = f"{a % 'k: v, l: w'}, {b}", f"{b}, {a % 'l: w, k: v'}"
    root = changed(tmp_path, f"clusters: {{{old}}}", f"clusters: {{{new}}}")
    assert fields(root) == {
        "clusters.a.outrankedBy": ([], ["m=x"]),
        "clusters.b.outrankedBy": (["k=v,l=w"], []),
    }


def test_the_order_of_selectors_that_cannot_overlap_is_no_change(tmp_path):
    a, b = (f"{name}: {{selector: {{matchLabels: {{k: {name}}}}}}}" for name in "ab")
    assert not fields(changed(tmp_path, f"clusters: {{{a}, {b}}}", f"clusters: {{{b}, {a}}}"))


def test_a_cluster_that_leaves_a_selector_for_an_entry_of_its_own_is_named(tmp_path):
    body = (
        "clusters: {%sshops: {selector: {matchLabels: {k: v}}}}\nservices: {app: {only: [shops]}}"
    )
    root = changed(tmp_path, body % "", body % "shop-7: , ")
    assert fields(root) == {
        "clusters.shop-7.target": (None, "shop-7"),
        "clusters.shop-7.workspace": (None, "fleet-default"),
        "clusters.shops.outrankedBy": ([], ["shop-7"]),
    }
    assert "app, on shop-7, if shops selects it" in text(root, "diff", "--format", "markdown")


def test_a_service_that_one_selector_is_sure_to_take_from_another_is_a_removal(tmp_path):
    body = "clusters: {%sall: {selector: {}}}\nservices: {app: {only: [all]}}"
    run("generate", "-f", spec(tmp_path, body % ""))
    root = spec(commit(tmp_path), body % "some: {selector: {matchLabels: {k: v}}}, ")
    [removal] = data(root, "diff")[0]["uninstalls"]
    assert removal in run("generate", "-f", root, code=1).stderr
    assert f"UNINSTALLS:\n- {removal}" in text(root, "diff")


@pytest.mark.parametrize("lock", ["large", "elsewhere"])
def test_the_bundle_names_that_the_lock_file_pins_are_kept(tmp_path, lock):
    root = spec(tmp_path / "repo", "clusters: {a: , b: {target: a, defaults: {namespace: b}}}")
    output = root if lock == "large" else tmp_path / "out"
    run("generate", "-f", root, "-o", output)
    with (output / "deploy/.gitopsmith.lock").open("a") as file:
        file.write(f"# {'x' * limits.FILE_SIZE}\n")
    spec(commit(root), "clusters: {b: {target: a, defaults: {namespace: b}}}")
    assert [(each["cluster"], each["change"]) for each in data(root, "diff")] == [("a", "removed")]


def test_a_commit_whose_generated_folder_is_out_of_date_gets_a_warning(tmp_path):
    run("generate", "-f", spec(tmp_path, ""))
    assert not run("diff", "-f", commit(tmp_path)).stderr
    commit(spec(tmp_path, "services: {app: {values: {v: 1}}}"))
    result = run("diff", "-f", tmp_path, "--format", "markdown")
    for output in result.stdout, result.stderr:
        assert "that commit's deploy/ is not what its spec generates" in output


def test_an_error_in_the_old_spec_is_blamed_on_its_revision(tmp_path):
    root = changed(tmp_path, "services: {app: {values: {v: << shared.k >>}}}", "")
    assert "error: at HEAD: shared.k is not defined" in refusal(root, "diff")


def test_what_the_engine_refuses_is_an_error(tmp_path):
    root = changed(tmp_path, "", "services: {app: {valuesFrom: [{secret: s}]}}")
    assert "valuesFrom" in refusal(root, "diff", "--engine", "argocd")


def test_in_markdown_a_users_text_cannot_leave_its_fence(tmp_path):
    value = "```\n````\n<img src=x> @everyone\r# title\x1b[2J"
    new = yaml.dump({"services": {"app": {"values": {"`k`\n```": value}}}})
    shown = text(changed(tmp_path, "", new), "diff", "--format", "markdown")
    before, inside, after = shown.split("`````")
    assert before.endswith("**changed** `app` on `a`\n\n")
    assert all(line.startswith("+ ") for line in inside.splitlines()[1:])
    assert "<img src=x>" in inside
    assert "\x1b" not in inside
    assert after == "\n"


def test_markdown_fits_a_comment_and_keeps_the_removals(tmp_path):
    values = {f"k{at}": "é" * 60 for at in range(300)}
    services = {f"s{at}": {} for at in range(12)}
    old = yaml.dump({"services": services | {"zz": {"values": {"own": 1}}}})
    new = yaml.dump({"services": {name: {"values": values} for name in services}})
    shown = text(changed(tmp_path, old, new), "diff", "--format", "markdown")
    assert 40_000 < len(shown.encode()) < 65_536
    assert "**REMOVED** `zz`" in shown
    assert "Left out for size: 9 changes" in shown
    assert shown.count("```diff") * 2 == shown.count("```")


def test_a_selector_is_not_counted_as_one_cluster(tmp_path):
    body = "clusters: {a: , shops: {selector: {}}}\nservices: {app: {values: {a: %s}}}"
    commit(spec(tmp_path, body % 1))
    said = text(spec(tmp_path, body % 2), "diff")
    assert "changed app on a and shops (shops is a selector, for many clusters)" in said
    assert said.endswith("on 1 cluster and every cluster that shops selects.\n")


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("gitopsmith.yaml", "port: 1", "port: 2"),
        ("gitopsmith.yaml", "dependsOn: [db]", "dependsOn: []"),
        ("gitopsmith.yaml", "release: log", "enabled: false"),
        ("gitopsmith.yaml", "{a: b}", "{a: c}"),
        ("gitopsmith.yaml", "release: cache", "release: other"),
        ("web.yaml", "1", "2"),
    ],
)
def test_leaving_out_the_same_services_changes_no_answer(
    tmp_path, monkeypatch, engine, file, old, new
):
    body = """
        services:
          db: {values: {port: 1}}
          api: {dependsOn: [db]}
          log: {release: log}
          web: {valuesFiles: web.yaml, dependsOn: [{name: log, optional: true}]}
          one: {namespaceLabels: {a: b}}
          two: {namespaceLabels: {c: d}}
          cache: {release: cache}
          user: {values: {host: << services.cache.release >>}}
    """
    run("generate", "-f", spec(tmp_path, body, {"web.yaml": "a: 1"}), "--engine", engine)
    edit(commit(tmp_path) / file, old, new)
    quick = run("diff", "-f", tmp_path, "--engine", engine).output
    monkeypatch.setattr("gitopsmith.analysis.compare.sides.may_differ", lambda old, new: None)
    assert quick == run("diff", "-f", tmp_path, "--engine", engine).output
    assert "No deployment" not in quick


def test_a_commit_that_was_not_generated_is_noticed_in_the_service_that_changes_again(tmp_path):
    body = "services: {other: , app: {values: {a: %s, b: %s}}}"
    run("generate", "-f", spec(tmp_path, body % (1, 1)))
    commit(spec(tmp_path, body % (2, 1)))
    assert "not what its spec generates" in run("diff", "-f", spec(tmp_path, body % (2, 2))).stderr
