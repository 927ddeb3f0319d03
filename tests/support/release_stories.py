"""What the tests do to the shop of support/releasing.py, on either engine."""

import json

from support import edit
from support.preview import git

EVERYWHERE = {"staging": "staging", "prod-eu": "prod-eu", "prod-us": "prod-us", "shop-1": "shops"}


def every_state(shop):
    rows = shop.expect("ready", {})
    assert [(each["cluster"], each.get("target")) for each in rows] == [
        ("staging", None),
        ("prod-eu", None),
        ("prod-us", None),
        ("shops", "shop-1"),
    ]
    _behind_and_ahead(shop)
    _drift(shop)
    _trouble(shop)
    _engine_fails(shop)


def _behind_and_ahead(shop):
    old = shop.folder / "old"
    git(shop.folder, "clone", "-q", shop.repo, old)
    shop.edit("set", "api", "values.image.tag=1.0.1", "--on", "staging")
    shop.push(is_noticed=False)
    shop.expect("pushed", {"api on staging": ("behind", "changes it")})
    shop.notice()
    shop.expect("arrived", {})
    lacking = {f"api on {name}": ("ahead", "this clone lacks") for name in EVERYWHERE}
    shop.expect("arrived", lacking, old)
    git(old, "fetch", "-q")
    shop.expect("arrived", {"api on staging": ("ahead", "a later commit")}, old)


def _drift(shop):
    def set_tag(tag):
        patch = json.dumps({"data": {"tag": tag}})
        shop.kubectl("staging", "patch", "configmap", "api", "-n", "app-staging", "-p", patch)

    set_tag("by-hand")
    shop.expect("drifted", {"api on staging": ("drifted", "ConfigMap api")})
    set_tag("1.0.1")


def _trouble(shop):
    spec = shop.repo / "gitopsmith.yaml"
    clean = spec.read_text()
    services = """\
  db: {only: [staging], values: {slow: true}}
  web: {only: [staging], dependsOn: [db]}
  broken: {only: [staging], values: {broken: true}}
  refused: {only: [staging], values: {name: Not_A_Name}}
"""
    spec.write_text(clean + services)
    edit(spec, "  shops:", "  prod-uk:\n  shops:")
    shop.edit("generate", "--allow-removal")
    shop.push()
    unusual = {
        "db on staging": ("progressing", ""),
        "broken on staging": ("failed", "this chart is broken"),
        "refused on staging": ("failed", "Not_A_Name"),
        "api on prod-uk": ("missing", "did you mean prod-us?"),
    }
    if shop.engine == "fleet":  # the sets of Argo CD know no order
        unusual["web on staging"] = "progressing", "shop-db"
    shop.expect("trouble", unusual)
    spec.write_text(clean)
    shop.edit("generate", "--allow-removal")
    names = "db", "web", "broken", "refused"
    unusual = {f"{name} on staging": ("leftover", f"shop-{name}") for name in names}
    if shop.engine == "argocd":  # the selector no longer leaves out prod-uk, so its stamp is new
        unusual["api on shop-1"] = "behind", "changes it"
    shop.expect("removed", unusual)
    shop.push()
    shop.expect("gone", {})


def _engine_fails(shop):
    """Fleet's git job, or an ApplicationSet. What does not need it stays ready."""
    if shop.engine == "fleet":
        change, said = 'chart:={repo: "http://127.0.0.1:9", name: a, version: 1.0.0}', "GitRepo"
        shop.edit("add", "service", "new", change, "--only", "staging")
        key = "new on staging"
    else:
        shop.edit("set", "api", "argocd.project=absent", "--on", "prod-eu")
        key, said = "api on prod-eu", "project absent which does not exist"
    shop.push()
    shop.expect("engine-fails", {key: ("failed", said)})


def release_and_rollback(shop):
    """After each step, the clusters hold what its command printed."""
    tags = dict.fromkeys(EVERYWHERE, "1.0.0")

    def step(where, old, new, *command):
        assert f'api on {where}: values.image.tag: "{old}" -> "{new}"\n' in shop.edit(*command)
        shop.push(is_noticed=False)
        (row,) = json.loads(shop.status("--cluster", where, "--format", "json", codes=(1,)))
        assert row["state"] == "behind"
        shop.notice()
        assert "4 ready" in shop.status("--wait", "--timeout", "120")
        tags[where] = new
        assert {name: each["data"]["tag"] for name, each in _config_maps(shop).items()} == tags

    shop.status("--wait", "--timeout", "120")
    step("staging", "1.0.0", "1.1.0", "set", "api", "values.image.tag=1.1.0", "--on", "staging")
    step("prod-eu", "1.0.0", "1.1.0", "promote", "--from", "staging")
    step("prod-us", "1.0.0", "1.1.0", "promote", "--to", "production")
    step("prod-us", "1.1.0", "1.0.0", "rollback", "api", "--on", "production")


def renames(shop):
    """The next release shows that the engine has read the renames."""
    before = _identities(shop)
    shop.edit("rename", "service", "api", "backend")
    shop.edit("rename", "cluster", "prod-eu", "paris")
    shop.edit("rename", "cluster", "shops", "stores")
    shop.edit("set", "backend", "values.image.tag=2.0.0", "--on", "paris")
    shop.push()
    rows = json.loads(shop.status("--wait", "--timeout", "120", "--format", "json"))
    assert [each["cluster"] for each in rows] == ["staging", "paris", "prod-us", "stores"]
    assert _config_maps(shop)["prod-eu"]["data"]["tag"] == "2.0.0"
    assert _identities(shop) == before


def _config_maps(shop):
    get = "get", "configmap", "api", "-o", "json"
    return {
        x: json.loads(shop.kubectl(x, *get, "-n", f"app-{entry}"))
        for x, entry in EVERYWHERE.items()
    }


def _identities(shop):
    """Of all that is deployed, and of the engine's own objects."""
    uids = "-A", "--no-headers", "-o", "custom-columns=:.metadata.name,:.metadata.uid"
    own = "bundles,bundledeployments" if shop.engine == "fleet" else "applications,applicationsets"
    found = [shop.kubectl(name, "get", "configmaps,namespaces", *uids) for name in EVERYWHERE]
    return [*found, shop.kubectl("local", "get", own, *uids)]
