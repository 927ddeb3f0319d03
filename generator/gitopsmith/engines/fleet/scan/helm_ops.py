"""A HelmOp becomes a bundle, whose options are its `spec`."""

from collections.abc import Iterator

from gitopsmith.base.yaml.nodes import map_at, text_at, with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.scan.folders import folder_of_options
from gitopsmith.engines.fleet.scan.gitrepos import is_fleet, is_template
from gitopsmith.engines.fleet.scan.model import GitRepo, ScannedBundle
from gitopsmith.engines.fleet.scan.targets import DEFAULT_GROUP
from gitopsmith.engines.scanning.reader import RepoReader

# These have no counterpart in a fleet.yaml.
_OWN_KEYS = ("helmSecretName", "insecureSkipTLSVerify", "pollingInterval", "helmOpOptions")


def helm_op_bundles(objects: list[Node], reader: RepoReader) -> Iterator[ScannedBundle]:
    for node in objects:
        spec, name = node.get("spec"), text_at(node, "metadata.name")
        if not (is_fleet(node, "HelmOp", "HelmApp") and spec and map_at(spec, "helm")):
            continue
        if is_template(spec):
            continue
        options = with_data(spec, {k: x for k, x in spec.data.items() if k not in _OWN_KEYS})
        folder = folder_of_options(reader, options)
        # Its targets both choose the clusters and customize them.
        targets = tuple(each.target for each in folder.customizations) or (DEFAULT_GROUP,)
        workspace = text_at(node, "metadata.namespace") or "fleet-default"
        owner = GitRepo(name, workspace, {}, with_data(spec, {}, {}), targets, node.place)
        labels = {"fleet.cattle.io/bundle-name": name}
        labels |= {key: each.text for key, each in map_at(folder.options, "labels").items()}
        yield ScannedBundle(name, node.file.name, owner, folder, targets, labels, skipped=False)
