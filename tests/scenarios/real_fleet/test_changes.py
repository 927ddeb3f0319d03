"""What real Fleet does with a changed value, a moved folder and the largest values."""

import shlex
import shutil

from support import edit, run, write
from support.deployed import ECHO
from support.fleet_lab import FleetLab, project, revisions

SPEC = """
shared: {host: example.com}
defaults: {chart: {path: echo}}
clusters:
  dev:
  prod:
services:
  api:
    values: {tag: v1, port: 80}
    manifests: route.yaml
    overrides: {prod: {values: {tag: v9}}}
  web: {values: {size: 1}}
"""
ROUTE = "{apiVersion: v1, kind: ConfigMap, metadata: {name: r}, data: {host: << shared.host >>}}"


def started(folder):
    shutil.copytree(ECHO, folder / "echo")
    return project(write(folder, {"route.yaml": ROUTE}), SPEC)


def release(lab, cluster, name):
    return lab.state["clusters"][cluster]["releases"][f"shop/{name}"]


def test_a_change_for_dev_upgrades_nothing_on_prod(tmp_path):
    spec = started(tmp_path)
    with FleetLab(tmp_path, ["dev", "prod"]) as lab:
        before = revisions(lab.state)
        edit(spec, "tag: v1", "tag: v2")
        edit(spec, "{size: 1}", "{size: 1}, overrides: {dev: {values: {size: 2}}}")
        edit(spec, "  dev:\n", "  dev: {shared: {host: dev.example.com}}\n")
        run("generate", "-f", spec)
        after = revisions(lab.push())
        assert {key for key in after if after[key] != before[key]} == {
            ("dev", f"shop/{name}") for name in ("api", "api-manifests", "web")
        }
        assert release(lab, "dev", "api")["values"] == {"tag": "v2", "port": 80}
        assert release(lab, "prod", "api")["values"] == {"tag": "v9", "port": 80}
        assert release(lab, "dev", "web")["values"] == {"size": 2}


def test_the_steps_for_a_move_upgrade_and_uninstall_nothing(tmp_path):
    spec = started(tmp_path)
    with FleetLab(tmp_path, ["dev", "prod"]) as lab:
        before = revisions(lab.state)
        (tmp_path / "deploy").rename(tmp_path / "gitops")
        edit(spec, "name: shop", "name: shop\n  path: gitops")
        run("generate", "-f", spec, code=1)
        said = run("generate", "-f", spec, "--allow-removal").stderr
        [step] = [line.partition("run: ")[2] for line in said.splitlines() if "BEFORE" in line]
        lab.kubectl("local", *shlex.split(step)[1:])
        assert revisions(lab.settle()) == before
        assert revisions(lab.push()) == before
        lab.apply("gitops/bootstrap")
        assert revisions(lab.settle()) == before


def test_deleting_the_record_of_a_kept_release_lets_an_agent_catch_up(tmp_path):
    spec = started(tmp_path)
    edit(spec, "  api:\n", "  api:\n    protect: true\n")
    edit(spec, "    manifests: route.yaml\n", "")
    run("generate", "-f", spec, "--allow-removal")
    with FleetLab(tmp_path, ["dev"]) as lab:
        edit(spec, "  api:\n", "  api:\n    only: [prod]\n")
        said = run("generate", "-f", spec, "--allow-removal").stderr
        lab.push()
        command = next(line for line in said.splitlines() if "kubectl delete secret" in line)
        lab.kubectl("dev", *shlex.split(command.partition("kubectl")[2]))

        lab.stop("dev")
        edit(spec, "{size: 1}", "{size: 1}, only: [prod]")
        run("generate", "-f", spec, "--allow-removal")
        lab.shell("lab push")
        lab.settle(10, errors=True)
        lab.start("dev")
        objects = lab.settle(30)["clusters"]["dev"]["objects"]
        assert "ConfigMap/shop/api-echo" in objects
        assert "ConfigMap/shop/web-echo" not in objects


def test_fleet_takes_values_up_to_our_limit(tmp_path):
    spec = started(tmp_path)
    edit(spec, "size: 1", f"size: {'x' * 523_000}")
    run("generate", "-f", spec)
    with FleetLab(tmp_path, ["dev"]) as lab:
        assert len(release(lab, "dev", "web")["values"]["size"]) == 523_000
    edit(spec, "size: ", f"size: {'x' * 2_000}")
    assert "512 KiB" in run("generate", "-f", spec, code=1).stderr
