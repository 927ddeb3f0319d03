"""Find a repo's GitRepos and HelmOps, tell which GitRepos read it, and find their bundles."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from gitopsmith.base import globs
from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import at, list_at, map_at, text_at, text_map, walk, with_data
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.fleet.fields import GITREPO_SPEC, FleetDecoder
from gitopsmith.engines.fleet.scan.folders import config_name, folder_of_options
from gitopsmith.engines.fleet.scan.model import GitRepo, ScannedBundle
from gitopsmith.engines.fleet.scan.targets import DEFAULT_GROUP, EVERY_CLUSTER, BundleTarget
from gitopsmith.engines.scanning.checks import missing_path, yaml_faults
from gitopsmith.engines.scanning.reader import Parsed, RepoReader, join
from gitopsmith.engines.scanning.repo import ExistingRepo
from gitopsmith.problems.problem import error
from gitopsmith.problems.rule import Finding

_TEMPLATE = re.compile(r"\{\{|<< *\w+\.")
# These keys have no counterpart in a fleet.yaml.
_ONLY_OF_HELM_OPS = ("helmSecretName", "insecureSkipTLSVerify", "pollingInterval", "helmOpOptions")
UNKNOWN_GITREPO = GitRepo("", "", {}, Node({}, File(".")), (EVERY_CLUSTER,), Place(File(".")))


def is_fleet(node: Node, *kinds: str) -> bool:
    group = text_at(node, "apiVersion").partition("/")[0]
    return group == "fleet.cattle.io" and text_at(node, "kind") in kinds


def is_template(spec: Node) -> bool:
    """Another tool fills it in first. In Helm values, braces may be meant for the chart."""
    outside = (node for trail, node in walk(spec) if "values" not in trail)
    return any(_TEMPLATE.search(each.text) for each in outside)


def unreadable_gitrepos(files: list[Parsed]) -> Iterator[Finding]:
    for parsed in files:
        text = parsed.file.text
        if re.search("^kind: *GitRepo", text, re.MULTILINE) and not _TEMPLATE.search(text):
            yield from yaml_faults(parsed)


def read_gitrepos(objects: list[Node], are_exported: bool = False) -> list[GitRepo]:
    """Each GitRepo once. Patches and templates are not GitRepos yet."""
    found: dict[str, GitRepo] = {}
    for node in objects:
        name, spec = text_at(node, "metadata.name"), node.get("spec")
        if not (is_fleet(node, "GitRepo") and name and spec and spec.get("repo")):
            continue
        if is_template(spec):
            continue
        decoder = FleetDecoder(GITREPO_SPEC)
        spec = decoder.decode(spec)
        labels = at(node, "metadata.labels")
        workspace = text_at(node, "metadata.namespace") or "fleet-default"
        gitrepo = GitRepo(
            name,
            workspace,
            text_map(labels and labels.plain()),
            spec,
            tuple(map(BundleTarget.of, list_at(spec, "targets"))) or (DEFAULT_GROUP,),
            node.place,
            tuple(decoder.mistakes),
            are_exported,
        )
        found.setdefault(repr(node.plain()), gitrepo)
    return list(found.values())


def helm_op_bundles(objects: list[Node], reader: RepoReader) -> Iterator[ScannedBundle]:
    """A bundle for each HelmOp, whose `spec` has the options."""
    for node in objects:
        spec, name = node.get("spec"), text_at(node, "metadata.name")
        if not (is_fleet(node, "HelmOp", "HelmApp") and spec and map_at(spec, "helm")):
            continue
        if is_template(spec):
            continue
        options = with_data(
            spec, {k: x for k, x in spec.data.items() if k not in _ONLY_OF_HELM_OPS}
        )
        folder = folder_of_options(reader, options)
        # Its targets both choose the clusters and customize them.
        targets = tuple(each.target for each in folder.customizations) or (DEFAULT_GROUP,)
        workspace = text_at(node, "metadata.namespace") or "fleet-default"
        owner = GitRepo(name, workspace, {}, with_data(spec, {}, {}), targets, node.place)
        labels = {"fleet.cattle.io/bundle-name": name}
        labels |= {key: each.text for key, each in map_at(folder.options, "labels").items()}
        yield ScannedBundle(name, node.file.name, owner, folder, targets, labels, skipped=False)


def reading_this_repo(
    reader: ExistingRepo, gitrepos: list[GitRepo], has_bundles: bool
) -> list[GitRepo]:
    """This goes by whose paths are here, and by the clone's own addresses."""
    ours = {
        _address(gitrepo)
        for gitrepo in gitrepos
        for path in _paths(gitrepo)
        if path != "." and _expand(reader, path)
    }
    ours |= set(map(address_of, reader.remotes)).intersection(map(_address, gitrepos))
    if not ours and len(addresses := set(map(_address, gitrepos))) == 1:
        # A GitRepo that a bundle deploys most likely brings in another repo.
        by_hand = [
            each
            for each in gitrepos
            if each.is_exported or not _in_bundle(reader, each.place.file.name)
        ]
        if any(has_bundles or "." in _paths(each) for each in by_hand):
            ours = addresses
    return [gitrepo for gitrepo in gitrepos if _address(gitrepo) in ours]


def refuse_foreign(reader: ExistingRepo, gitrepo: GitRepo) -> None:
    """One that reads a whole repo fits any folder, so it takes some sign that this is another."""
    file, own = gitrepo.place.file.name, clone_of(gitrepo)
    if gitrepo.is_exported or not (_in_bundle(reader, file) or reader.kind(own) == "folder"):
        return
    help = (
        f"run this on a clone of that repo, with the GitRepo from here: {import_command(gitrepo)}"
    )
    message = f"the GitRepo {gitrepo.name} reads {gitrepo.url}, and nothing says that this is it"
    raise error(message, gitrepo.place, help)


def clone_of(gitrepo: GitRepo) -> str:
    """The folder that `git clone` would make."""
    return posixpath.basename(_address(gitrepo))


def import_command(gitrepo: GitRepo) -> str:
    own, file = clone_of(gitrepo), gitrepo.place.file.name
    return shlex.join(["gitopsmith", "import", own, "-o", f"../{own}-spec", "--root", file])


def bundle_paths(reader: RepoReader, gitrepo: GitRepo) -> Iterator[tuple[str, str] | Finding]:
    """Each bundle's folder and the options file named for it, or else what is missing."""
    if entries := list_at(gitrepo.spec, "bundles"):
        for entry in entries:
            base, options = _relative(text_at(entry, "base")), text_at(entry, "options")
            if reader.kind(join(base, options)) == ("file" if options else "folder"):
                yield base, options
            else:
                yield missing_path(reader, join(base, options), entry.place, "it makes no bundle")
        return
    for path in list_at(gitrepo.spec, "paths") or [Node(".", gitrepo.place.file)]:
        roots = _expand(reader, pattern := _relative(path.data))
        if not roots:
            yield _no_folder(reader, pattern, path.place)
        for root in roots:
            if not config_name(reader, root) and _has_loose_yaml(reader, root):
                yield root, ""
            yield from ((folder, "") for folder in _configured(reader, root))


def _no_folder(reader: RepoReader, pattern: str, place: Place) -> Finding:
    finding = missing_path(reader, pattern, place, "Fleet deploys nothing from it")
    steps = pattern.split("/")
    endings = ("/".join(steps[start:]) for start in range(1, len(steps)))
    if reader.kind(pattern) == "file":
        finding.message = f"{pattern} is a file, and Fleet reads only folders"
        finding.help = "name the folder that holds it"
    elif ending := next((each for each in endings if reader.kind(each)), None):
        finding.help = f"write {ending}, unless DIR is not the repo's root: then start from there"
    return finding


def _configured(reader: RepoReader, root: str) -> Iterator[str]:
    if config_name(reader, root):
        yield root
    if not is_link(reader, root):  # Fleet reads a linked bundle, but looks no deeper
        for folder in _subfolders(reader, root):
            yield from _configured(reader, folder)


def _has_loose_yaml(reader: RepoReader, folder: str) -> bool:
    if any(path.endswith((".yaml", ".yml")) for path in reader.children(folder, "file")):
        return True
    unconfigured = (each for each in _subfolders(reader, folder) if not config_name(reader, each))
    return any(_has_loose_yaml(reader, each) for each in unconfigured)


def _subfolders(reader: RepoReader, folder: str) -> list[str]:
    return [path for path in reader.children(folder, "folder") if not is_link(reader, path)]


def is_link(reader: RepoReader, path: str) -> bool:
    parent, name = posixpath.split(path)
    return reader.real(path) != join(reader.real(parent or "."), name)


def _expand(reader: RepoReader, pattern: str) -> list[str]:
    folders = ["."]
    for step in pattern.split("/") if pattern != "." else []:
        below = (path for folder in folders for path in reader.children(folder, "folder"))
        folders = [path for path in below if globs.crossing(step, posixpath.basename(path))]
    return folders


def _paths(gitrepo: GitRepo) -> list[str]:
    bases = [text_at(entry, "base") for entry in list_at(gitrepo.spec, "bundles")]
    paths = bases or [path.data for path in list_at(gitrepo.spec, "paths")]
    return list(map(_relative, paths)) or ["."]


def _relative(path: str) -> str:
    return join(".", path)


def _address(gitrepo: GitRepo) -> str:
    return address_of(gitrepo.url)


def address_of(url: str) -> str:
    """The same for a repo's HTTPS and SSH addresses."""
    return re.sub(r"^(\w+://)?([^@/]+@)?|(\.git)?/*$", "", url.lower()).replace(":", "/")


def _in_bundle(reader: RepoReader, path: str) -> bool:
    return any(config_name(reader, str(folder)) for folder in PurePosixPath(path).parents[:-1])
