"""Fetch charts with the user's own logins, and keep those that cannot change."""

import hashlib
import json
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from gitopsmith.base.place import Place
from gitopsmith.problems.problem import error, suggest
from gitopsmith.render.work import RenderPool
from gitopsmith.system.git import in_store
from gitopsmith.system.programs import cache_folder, quote
from gitopsmith.system.registry import tags

# To Helm, anything short of three numbers is a range: 1.2 means 1.2.x.
_EXACT_VERSION = re.compile(r"v?\d+\.\d+\.\d+(-[\w.-]+)?(\+[\w.-]+)?")
_COMMIT = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_SHORT_COMMIT = re.compile("[0-9a-f]{7,}")


def _cached(key: tuple[str, ...], fill: Callable[[Path], None]) -> Path:
    """An entry appears whole, by a rename, so other runs need no lock to share it."""
    entry = cache_folder() / "charts" / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
    if not entry.is_dir():
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent, prefix="partial-") as partial:
            filled = Path(partial, "entry")
            filled.mkdir()
            fill(filled)
            try:
                filled.rename(entry)
            except OSError:
                if not entry.is_dir():  # else another run was quicker
                    raise
    return entry


class Downloads:
    def __init__(self, work: RenderPool) -> None:
        self._work = work

    def archive(self, repo: str, name: str, version: str, place: Place) -> Path:
        """A chart's .tgz, from a Helm repository or an OCI registry."""
        return self._work.once(self._archive, repo.rstrip("/"), name, version, place=place)

    def checkout(self, url: str, ref: str, place: Place) -> Path:
        """The files of a git repository."""
        return self._work.once(self._checkout, url, ref, place=place)

    def versions(self, repo: str, name: str, place: Place) -> list[str]:
        """All that a Helm repository or an OCI registry has of a chart."""
        repo = repo.rstrip("/")
        if repo.startswith("oci://"):
            # A tag cannot hold the + of a version.
            return [tag.replace("_", "+") for tag in tags(f"{repo.removeprefix('oci://')}/{name}")]
        listed = self._work.once(self._listing, repo, place=place)
        if name not in listed:
            raise error(f"{repo} has no chart {name}", place, suggest(name, listed))
        return listed[name]

    def git_tags(self, url: str, place: Place) -> list[str]:
        failure = f"cannot list the tags of {url}"
        listing = in_store(
            self._work.folder(), failure, place, "ls-remote", "--tags", "--refs", "--", url
        )
        return re.findall(r"\trefs/tags/(.+)", listing)

    def _listing(self, repo: str, place: Place) -> dict[str, list[str]]:
        failure, folder = f"cannot read the Helm repo {repo}", self._work.folder()
        if alias := self._work.once(self._added_repos, place=place).get(repo):
            flags = [f"--repository-cache={self._work.once(self._fresh_index, alias, place=place)}"]
        else:
            alias = "listed"
            flags = [f"--repository-cache={folder}", f"--repository-config={folder / 'own.yaml'}"]
            help = "for a private repo, run `helm repo add` first"
            self._work.run(
                ["helm", "repo", "add", *flags, "--", alias, repo], folder, failure, place, help
            )
        command = ["helm", "search", "repo", "--versions", "--devel", "--output=json", *flags]
        found: dict[str, list[str]] = {}
        for each in json.loads(self._work.run(command, folder, failure, place)):
            found.setdefault(each["name"].removeprefix(f"{alias}/"), []).append(each["version"])
        return found

    def _archive(self, repo: str, name: str, version: str, place: Place) -> Path:
        def pull(into: Path) -> None:
            failure = f"cannot fetch {name}" + (f" {version} from {repo}" if repo else "")
            login = "registry login" if repo.startswith("oci://") else "repo add"
            help = f"check the name and the version; for a private repo, run `helm {login}` first"
            command = ["helm", "pull", f"--version={version}", f"--destination={into}"]
            self._work.run(command + self._address(repo, name, place), into, failure, place, help)

        if _EXACT_VERSION.fullmatch(version):
            folder = _cached((repo, name, version), pull)
        else:
            pull(folder := self._work.folder())
        for archive in folder.iterdir():
            return archive
        raise error(f"{folder} has lost its chart", place, "delete that folder")

    def _address(self, repo: str, name: str, place: Place) -> list[str]:
        if not repo:  # the name is the archive's own URL
            return ["--", name]
        if repo.startswith("oci://"):
            return ["--", f"{repo}/{name}"]
        # Helm sends a repo's login only if the repo is called by the name that it was added under.
        if alias := self._work.once(self._added_repos, place=place).get(repo):
            index = self._work.once(self._fresh_index, alias, place=place)
            return [f"--repository-cache={index}", "--", f"{alias}/{name}"]
        own = self._work.folder()
        apart = [f"--repository-cache={own}", f"--repository-config={own / 'none.yaml'}"]
        return [*apart, f"--repo={repo}", "--", name]

    def _added_repos(self, place: Place) -> dict[str, str]:
        command = ["helm", "repo", "list", "--output=json"]
        listed = self._work.run(command, self._work.folder(), "cannot list Helm's repos", place)
        return {each["url"].rstrip("/"): each["name"] for each in json.loads(listed) or ()}

    def _fresh_index(self, alias: str, place: Place) -> Path:
        """The user's own copy may be old, and is not ours to change."""
        folder = self._work.folder()
        command = ["helm", "repo", "update", f"--repository-cache={folder}", "--", alias]
        help = "check its address and its login, and add it again with `helm repo add`"
        failure = f"cannot read the Helm repo {alias}"
        said = self._work.run(command, folder, failure, place, help)
        if not (folder / f"{alias}-index.yaml").exists():  # Helm 3 exits with 0 even so
            raise error(f"{failure}:\n{quote(said)}", place, help)
        return folder

    def _checkout(self, url: str, ref: str, place: Place) -> Path:
        store = self._work.folder()
        git = partial(in_store, store, f"cannot fetch {ref} from {url}", place)

        def check_out(into: Path) -> None:
            git("init", "--quiet", "--bare")
            # A server hands out one commit only by its whole name.
            if _COMMIT.fullmatch(commit):
                git("fetch", "--quiet", "--depth=1", "--", url, commit)
            else:
                git("fetch", "--quiet", "--tags", "--", url, "refs/heads/*:refs/heads/*")
            git(f"--work-tree={into}", "checkout", "--quiet", commit, "--", ".")

        commit = ref if _COMMIT.fullmatch(ref) else _named(ref, git("ls-remote", "--", url, ref))
        if not _SHORT_COMMIT.fullmatch(commit):
            raise error(f"{url} has no branch or tag {ref}", place)
        return _cached((url, commit), check_out)


def _named(ref: str, listing: str) -> str:
    """The commit that a ref names today, by git's own order of preference; else the ref."""
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    names = (ref, f"refs/{ref}", f"refs/tags/{ref}", f"refs/heads/{ref}")
    return next((commits[name] for name in names if name in commits), ref)
