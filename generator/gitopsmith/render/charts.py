"""Any form of chart, fetched with the user's own logins and made whole on disk for Helm."""

import hashlib
import json
import posixpath
import re
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

from gitopsmith.base.groups import grouped
from gitopsmith.base.place import Place
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.rendering import Rendering
from gitopsmith.kube.chart import archive_members
from gitopsmith.problems.problem import error, suggest
from gitopsmith.render.work import RenderPool, digest_of_files
from gitopsmith.resolve.folders import LocalChart, LocalKustomization
from gitopsmith.resolve.settings import Settings
from gitopsmith.spec.settings import CHART
from gitopsmith.spec.shape import Text
from gitopsmith.system.git import in_store
from gitopsmith.system.programs import cache_folder, lay_out, quote
from gitopsmith.system.registry import tags
from gitopsmith.system.source import WorkTree, inside

_ADDRESS = cast("dict[str, Text]", CHART.fields)
_REFERRING = ("$ref", "$dynamicRef", "$recursiveRef", "$schema")
_KNOWN_TO_HELM = re.compile(r"#|$|https?://json-schema\.org/")
_SCHEMA = "values.schema.json"
_DEEPEST_ARCHIVE = 10
# To Helm, anything short of three numbers is a range: 1.2 means 1.2.x.
_EXACT_VERSION = re.compile(r"v?\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?")
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_SHORT_COMMIT = re.compile("[0-9a-f]{7,}")


@dataclass(frozen=True, eq=False)
class ChartOnDisk:
    path: Path  # a folder or an archive
    files: dict[str, bytes]  # for an archive, that alone, as if it were a subchart
    digest: str
    outside: str  # the first thing that its values schema refers to beyond itself, if any


ChartContent = ChartOnDisk | LocalKustomization | list[Node]


class Charts:
    def __init__(self, rendering: Rendering, work: RenderPool) -> None:
        self._rendering = rendering
        self._work = work
        self._downloads = Downloads(work)

    def of(self, settings: Settings) -> ChartContent | None:
        """What `chart` names. A git folder may hold a kustomization or plain objects instead."""
        chart = settings.chart
        if not chart:
            return None
        once = partial(self._work.once, place=settings.value.at("chart").place)
        if settings.local_chart:
            return once(self._local, settings.local_chart)
        if "url" in chart:
            return once(self._published, "", chart["url"], "*")
        if "git" in chart:
            return once(self._from_git, settings)
        return once(self._published, chart["repo"], chart["name"], chart["version"])

    def _published(self, repo: str, name: str, version: str, place: Place) -> ChartOnDisk:
        archive = self._downloads.archive(repo, name, version, place)
        files = {"charts/chart.tgz": archive.read_bytes()}
        return ChartOnDisk(archive, files, digest_of_files(files), _outside_reference(files, place))

    def _from_git(self, settings: Settings, place: Place) -> ChartContent:
        assert settings.chart
        url = settings.chart["git"]
        ref = settings.chart["ref"]
        path = inside(settings.chart.get("path", "."), place)
        # Read like the user's own repo, so that nothing leads out of it either.
        source = WorkTree(self._work.once(self._downloads.checkout, url, ref, place=place))
        is_folder = source.kind(path, place) == "folder"
        content = self._rendering.git_folder(source, path, settings) if is_folder else None
        if not content:
            raise error(f"{url} has no chart in {path} at {ref}", place, "check `path` and `ref`")
        return self._local(content, place) if isinstance(content, LocalChart) else content

    def _local(self, chart: LocalChart, place: Place) -> ChartOnDisk:
        """A chart's files laid out in a folder, with the dependencies that they lack fetched."""
        files = dict(self._rendering.carried(chart.files))
        lists = map(chart.dependencies, self._rendering.dependency_lists)
        for index, dependency in enumerate(next(filter(None, lists), [])):
            entry, name, repo, version = dependency
            if repo and dependency.local_path is None and not chart.has_subchart(name):
                version = version or "*"
                # It reaches helm as a chart in the spec does, so it is held to the same rules.
                for key, text in {"repo": repo, "name": name, "version": version}.items():
                    if not _ADDRESS[key].accepts(text):
                        message = f"cannot fetch a dependency with the {key} {text}"
                        raise error(message, entry.place, _ADDRESS[key].rule)
                archive = self._downloads.archive(repo, name, version, entry.place)
                files[f"charts/fetched-{index}.tgz"] = archive.read_bytes()
        folder = lay_out(self._work.folder(), files)
        return ChartOnDisk(folder, files, digest_of_files(files), _outside_reference(files, place))


class Downloads:
    """Fetches charts and git repos, and keeps in the user's cache those that cannot change."""

    def __init__(self, work: RenderPool) -> None:
        self._work = work

    def archive(self, repo: str, name: str, version: str, place: Place) -> Path:
        """A chart's .tgz, from a Helm repository or an OCI registry."""
        return self._work.once(self._archive, repo.rstrip("/"), name, version, place=place)

    def versions(self, repo: str, name: str, place: Place) -> list[str]:
        """All that a Helm repository or an OCI registry has of a chart."""
        repo = repo.rstrip("/")
        if repo.startswith("oci://"):
            # A tag cannot hold the + of a version.
            return [tag.replace("_", "+") for tag in tags(f"{repo.removeprefix('oci://')}/{name}")]
        listed = self._work.once(self._versions_by_chart, repo, place=place)
        if name not in listed:
            raise error(f"{repo} has no chart {name}", place, suggest(name, listed))
        return listed[name]

    def git_tags(self, url: str, place: Place) -> list[str]:
        failure = f"cannot list the tags of {url}"
        command = "ls-remote", "--tags", "--refs", "--", url
        listing = in_store(self._work.folder(), failure, place, *command)
        return re.findall(r"\trefs/tags/(.+)", listing)

    def _versions_by_chart(self, repo: str, place: Place) -> dict[str, list[str]]:
        failure = f"cannot read the Helm repo {repo}"
        folder = self._work.folder()
        alias, flags = self._alias_and_flags(repo, place)
        if not alias:
            alias = "listed"
            help = "for a private repo, run `helm repo add` first"
            add = ["helm", "repo", "add", *flags, "--", alias, repo]
            self._work.run(add, folder, failure, place, help)
        search = ["helm", "search", "repo", "--versions", "--devel", "--output=json", *flags]
        rows = json.loads(self._work.run(search, folder, failure, place))
        return grouped((row["name"].removeprefix(f"{alias}/"), row["version"]) for row in rows)

    def _pull_arguments(self, repo: str, name: str, place: Place) -> list[str]:
        if not repo:  # the name is the archive's own URL
            return ["--", name]
        if repo.startswith("oci://"):
            return ["--", f"{repo}/{name}"]
        alias, flags = self._alias_and_flags(repo, place)
        if alias:
            return [*flags, "--", f"{alias}/{name}"]
        return [*flags, f"--repo={repo}", "--", name]

    def _alias_and_flags(self, repo: str, place: Place) -> tuple[str, list[str]]:
        """The name under which the user has added a repo, if any, and Helm's flags for its index.

        Helm sends a repo's login only if the repo is called by that name.
        """
        if alias := self._work.once(self._aliases_by_url, place=place).get(repo):
            index = self._work.once(self._fresh_index, alias, place=place)
            return alias, [f"--repository-cache={index}"]
        folder = self._work.folder()
        return "", [f"--repository-cache={folder}", f"--repository-config={folder / 'repos.yaml'}"]

    def _aliases_by_url(self, place: Place) -> dict[str, str]:
        command = ["helm", "repo", "list", "--output=json"]
        listed = self._work.run(command, self._work.folder(), "cannot list Helm's repos", place)
        return {repo["url"].rstrip("/"): repo["name"] for repo in json.loads(listed) or ()}

    def _archive(self, repo: str, name: str, version: str, place: Place) -> Path:
        def pull(into: Path) -> None:
            failure = f"cannot fetch {name}" + (f" {version} from {repo}" if repo else "")
            login = "registry login" if repo.startswith("oci://") else "repo add"
            help = f"check the name and the version; for a private repo, run `helm {login}` first"
            command = ["helm", "pull", f"--version={version}", f"--destination={into}"]
            command += self._pull_arguments(repo, name, place)
            self._work.run(command, into, failure, place, help)

        if _EXACT_VERSION.fullmatch(version):
            folder = _cached((repo, name, version), pull)
        else:
            pull(folder := self._work.folder())
        for archive in folder.iterdir():
            return archive
        raise error(f"{folder} has lost its chart", place, "delete that folder")

    def _fresh_index(self, alias: str, place: Place) -> Path:
        """A folder with a repo's newest index. The user's copy may be old, and is not ours."""
        folder = self._work.folder()
        command = ["helm", "repo", "update", f"--repository-cache={folder}", "--", alias]
        help = "check its address and its login, and add it again with `helm repo add`"
        failure = f"cannot read the Helm repo {alias}"
        said = self._work.run(command, folder, failure, place, help)
        if not (folder / f"{alias}-index.yaml").exists():  # Helm 3 exits with 0 even so
            raise error(f"{failure}:\n{quote(said)}", place, help)
        return folder

    def checkout(self, url: str, ref: str, place: Place) -> Path:
        """A folder with the files of a git repository at a ref."""
        git = partial(in_store, self._work.folder(), f"cannot fetch {ref} from {url}", place)

        def check_out(into: Path) -> None:
            git("init", "--quiet", "--bare")
            # A server hands out one commit only by its whole name.
            if _COMMIT.fullmatch(commit):
                git("fetch", "--quiet", "--depth=1", "--", url, commit)
            else:
                git("fetch", "--quiet", "--tags", "--", url, "refs/heads/*:refs/heads/*")
            git(f"--work-tree={into}", "checkout", "--quiet", commit, "--", ".")

        is_commit = _COMMIT.fullmatch(ref)
        commit = ref if is_commit else _commit_named(ref, git("ls-remote", "--", url, ref))
        if not _SHORT_COMMIT.fullmatch(commit):
            raise error(f"{url} has no branch or tag {ref}", place)
        return _cached((url, commit), check_out)


def _outside_reference(files: dict[str, bytes], place: Place) -> str:
    """The first thing beyond themselves to which the schemas of a chart or its subcharts refer.

    Helm opens whatever a schema refers to, any file of this machine included.
    """
    targets: list[str] = []

    def note(pairs: list[tuple[str, object]]) -> None:
        targets.extend(text for key, text in pairs if key in _REFERRING and isinstance(text, str))

    try:
        for schema in _schemas(files.items(), 0):
            json.loads(schema.strip() or "{}", object_pairs_hook=note)
    except (ValueError, RecursionError) as failure:
        raise error(f"this chart has a {_SCHEMA} that is not JSON: {failure}", place) from None
    except (tarfile.TarError, zlib.error, EOFError, OSError) as failure:
        raise error(f"cannot unpack this chart: {failure}", place) from None
    return next((target for target in targets if not _KNOWN_TO_HELM.match(target)), "")


def _schemas(files: Iterable[tuple[str, bytes]], depth: int) -> Iterator[bytes]:
    for name, content in files:
        path = posixpath.normpath("/" + name.replace("\\", "/"))
        if path.endswith(f"/{_SCHEMA}"):
            yield content
        elif path.endswith(".tgz") and "/charts/" in path:
            if depth == _DEEPEST_ARCHIVE:
                raise tarfile.TarError(f"its subcharts are over {depth} deep")
            yield from _schemas(archive_members(content), depth + 1)


def _cached(key: tuple[str, ...], fill: Callable[[Path], None]) -> Path:
    """The cache's folder for a key, which `fill` makes if need be. A rename shows it whole."""
    entry = cache_folder() / "charts" / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
    if not entry.is_dir():
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent, prefix="partial-") as scratch:
            filled = Path(scratch, "entry")
            filled.mkdir()
            fill(filled)
            try:
                filled.rename(entry)
            except OSError:
                if not entry.is_dir():  # else another run was quicker
                    raise
    return entry


def _commit_named(ref: str, listing: str) -> str:
    """The commit that a ref names today, by git's own order of preference; else the ref."""
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    names = (ref, f"refs/{ref}", f"refs/tags/{ref}", f"refs/heads/{ref}")
    return next((commits[name] for name in names if name in commits), ref)
