"""The steps that `import` prints, run on real Fleet."""

from support import run, tree, write
from support.fleet_lab import FleetLab
from support.fleet_repos import KUSTOMIZATION, MAP, OTHER, gitrepo
from support.importing import echo

UNENDED = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: notes}\ndata:\n  a: |\n    text"
COLUMNS = "custom-columns=:.metadata.name,:.metadata.uid,:.metadata.labels.team,:.data"


def environment(name):
    targets = f"[{{clusterSelector: {{matchLabels: {{env: {name}}}}}}}]"
    spec = f"paths: [{name}]\n  branch: main\n  pollingInterval: 2s"
    return {
        f"gitrepos/{name}.yaml": gitrepo(
            spec, targets, f"{name}, namespace: fleet-default", "shop.git"
        ),
        f"{name}/web/fleet.yaml": f"defaultNamespace: web\nhelm: {{values: {{for: {name}}}}}",
        **echo(f"{name}/web"),
        f"{name}/raw/fleet.yaml": f"namespace: raw\ndependsOn: [{{name: {name}-{name}-web}}]",
        f"{name}/raw/map.yaml": MAP,
        f"{name}/raw/notes.yaml": UNENDED,
        f"{name}/built/fleet.yaml": "defaultNamespace: built",
        f"{name}/built/kustomization.yaml": KUSTOMIZATION + "resources: [map.yaml]",
        f"{name}/built/map.yaml": OTHER,
        f"{name}/team/fleet.yaml": "defaultNamespace: team\nnamespaceLabels: {team: post}",
        f"{name}/team/README.md": "Only the namespace.",
    }


def facts(lab):
    found = []
    for cluster in ("dev", "prod"):
        for namespace in ("web", "raw", "built", "team"):
            found.append(lab.kubectl(cluster, "get", "namespace", namespace, "-o", COLUMNS))
            found.append(lab.kubectl(cluster, "get", "configmaps", "-n", namespace, "-o", COLUMNS))
    return [*found, lab.kubectl("local", "get", "gitrepos,bundles", "-A", "-o", COLUMNS)]


def test_switching_over_two_gitrepos_keeps_every_object(tmp_path):
    old, new = write(tmp_path / "old", environment("dev") | environment("prod")), tmp_path / "new"
    steps = run("import", old, "-o", new).stdout
    with FleetLab(old, ["dev:env=dev", "prod:env=prod"], apply=["gitrepos"]) as lab:
        before = facts(lab)
        assert "post" in "".join(before)
        write(old, tree(new))
        run("generate", "-f", old)
        lab.push()
        [command] = [line.strip() for line in steps.splitlines() if "kubectl" in line]
        lab.shell(f'cd "$LAB"/repo && {command}')
        lab.settle()
        for path in [*old.glob("dev/**/*.*"), *old.glob("prod/**/*.*")]:
            path.unlink()
        lab.push()
        assert facts(lab) == before
        paths = lab.kubectl("local", "get", "gitrepos", "-A", "-o", "jsonpath={..spec.paths}")
        assert paths.count("deploy/bundles") == 2


def test_bundles_that_are_not_imported_keep_their_objects(tmp_path):
    """Fleet can go on reading apps/db, but not apps/outer, which holds another bundle."""
    hook = OTHER.replace("other}", "other, annotations: {helm.sh/hook: pre-upgrade}}")
    spec = "paths: [apps]\n  branch: main\n  pollingInterval: 2s"
    files = {
        "gitrepos/shop.yaml": gitrepo(spec, name="shop, namespace: fleet-default", repo="shop.git"),
        "apps/outer/web/fleet.yaml": "defaultNamespace: web",
        "apps/outer/web/map.yaml": MAP.replace("settings", "web"),
    }
    for name in ("db", "outer"):
        files[f"apps/{name}/fleet.yaml"] = f"defaultNamespace: {name}"
        files[f"apps/{name}/objects.yaml"] = f"{MAP}---\n{hook}"
    old, new = write(tmp_path / "old", files), tmp_path / "new"
    steps = run("import", old, "-o", new, code=1).stdout
    keep, replace = [line.strip() for line in steps.splitlines() if "kubectl" in line]
    with FleetLab(old, ["dev:env=dev"], apply=["gitrepos"]) as lab:

        def maps():
            chosen = "--field-selector=metadata.name=settings"
            return lab.kubectl("dev", "get", "configmaps", "-A", chosen, "-o", COLUMNS)

        before = maps()
        assert before.count("settings") == 2
        lab.shell(keep)
        lab.settle()
        write(old, tree(new))
        run("generate", "-f", old)
        lab.push()
        lab.shell(f'cd "$LAB"/repo && {replace}')
        lab.settle()
        bundles = lab.kubectl("local", "get", "bundles", "-A", "-o", "name").split()
        names = {bundle.rpartition("/")[2] for bundle in bundles}
        assert "shop-apps-db" in names
        assert "shop-apps-outer" not in names
        assert maps() == before
