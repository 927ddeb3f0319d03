"""Import a hand-written repo, and ask the Fleet model whether it deploys the same."""

import yaml

from support import run, tree, write
from support.deployed import ECHO, exactly, in_order, on_fleet
from support.fleet_repos import gitrepo
from support.tools import fleet_cluster

CLUSTERS = [
    fleet_cluster("dev", {"env": "dev", "size": "1"}),
    fleet_cluster("prod-eu", {"env": "prod", "region": "eu", "size": "3"}),
    fleet_cluster("prod-us", {"env": "prod", "region": "us", "size": "3"}),
]


def echo(folder):
    return {f"{folder}/{name}": content for name, content in tree(ECHO).items()}


def repo(paths="[apps]", **options):
    return {"gitrepo.yaml": gitrepo(f"paths: {paths}", **options)}


class Import:
    def __init__(self, tmp_path, files, *args, clusters=(), code=0):
        self.old, self.new = write(tmp_path / "old", files), tmp_path / "new"
        if clusters:
            export = tmp_path / "clusters.yaml"
            export.write_text(yaml.safe_dump({"kind": "List", "items": clusters}))
            args = (*args, "--clusters", export)
        before = tree(self.old)
        result = run("import", self.old, "-o", self.new, *args, code=code)
        assert tree(self.old) == before
        self.report, self.stderr = result.stdout, result.stderr

    @property
    def spec(self):
        return yaml.safe_load((self.new / "gitopsmith.yaml").read_text())

    def assert_deploys_the_same(self, clusters=CLUSTERS):
        """Follows the printed steps: the new files join the old, and the GitRepo is replaced."""
        before = on_fleet(self.old, clusters, warnings=True)
        assert not tree(self.new).keys() & tree(self.old).keys()
        write(self.old, tree(self.new))
        run("generate", "-f", self.old)
        new_gitrepo = next(self.old.glob("deploy*/bootstrap/*.yaml"))
        assert_same(before, on_fleet(self.old, clusters, "--gitrepo", new_gitrepo, warnings=True))
        return before


def same_values(old, new):
    return exactly(new.values) == exactly(old.values)


def assert_same(before, after):
    assert any(before.values())
    assert {x: before[x].keys() for x in before} == {x: after[x].keys() for x in after}
    for cluster, releases in before.items():
        services = {each.name for each in releases.values()}
        for key, old in releases.items():
            new = after[cluster][key]
            assert new.name == old.name
            assert set(new.raw["dependsOn"]) & services == set(old.raw["dependsOn"]) & services
            assert in_order(new.objects or []) == in_order(old.objects or [])
            is_plain = old.raw["mode"] == "raw" or old.name.endswith(("-manifests", "-before"))
            assert is_plain or old.name.endswith("-secrets") or same_values(old, new)
            assert old.objects is not None or new.raw["chart"] == old.raw["chart"]
