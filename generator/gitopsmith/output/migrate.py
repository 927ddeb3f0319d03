"""Turn the lines of any earlier lock into today's, as it is read.

Format 1 is one file. Format 2 has the same kinds of line, and a further file for each service.
No other module knows one earlier format from another.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from gitopsmith.base.place import File, Place
from gitopsmith.engines.installed import InstalledObject
from gitopsmith.engines.tree import DIGEST_LENGTH
from gitopsmith.output.lock import IN_PARAGRAPHS, LOCK, VERSION, file_lines
from gitopsmith.resolve.estate import Estate


def lock_paths(names_in: Callable[[str], list[str]]) -> list[str]:
    """The paths at which a generated folder may have lock files. `names_in` lists a subfolder."""
    return [LOCK, *(f".locks/{name}" for name in names_in(".locks") if name.endswith(".lock"))]


def is_earlier(texts: Mapping[str, str]) -> bool:
    """Whether a folder's lock has an earlier format, so that its files have an earlier layout."""
    return any(_version_of(text) < VERSION for text in texts.values())


def predates_prefixes(texts: Mapping[str, str]) -> bool:
    """Whether a folder's paths started at the spec, even if that was not at the top of the repo."""
    return any(_version_of(text) == 1 for text in texts.values())


def no_longer_listed(objects: list[InstalledObject], estate: Estate) -> list[InstalledObject]:
    """The objects that format 2 lists for a kustomization. Today a render finds them."""
    releases = {
        (deployment.service.installed_as, deployment.settings.release)
        for deployment in estate.deployments
        if deployment.settings.kustomization
    }
    return [old for old in objects if (old.service, old.release) in releases]


def _version_of(text: str) -> int:
    """The format of a lock file. After a conflict, that is the older one."""
    return min(map(int, re.findall(r"(?m)^version (\d)$", text)), default=VERSION)


def current_lines(texts: Mapping[str, str], folder: str) -> Iterator[tuple[Place, str]]:
    """The lines of a folder's lock files in today's format, each with the place it comes from."""
    for name, text in texts.items():
        file = File(f"{folder}/{name}", text)
        for number, line in enumerate(text.splitlines(), 1):
            for current in _migrated(line):
                yield Place(file, number), current
        if _version_of(text) == 1:
            yield from ((Place(file), line) for line in _workspace_choice_lines(text))


def _migrated(line: str) -> list[str]:
    """The lines that say the same in today's format. One of today's passes unchanged."""
    keyword, _, rest = line.partition(" ")
    if keyword == "file":
        path, _, recorded = rest.rpartition(" ")
        digests = {path: recorded if recorded == IN_PARAGRAPHS else recorded[:DIGEST_LENGTH]}
        return list(file_lines(digests))
    if keyword == "carried":  # only an `eject` that was cut off left this: its file is a hand edit
        return []
    if keyword == "paragraphs":
        return [" ".join([keyword, *(recorded[:DIGEST_LENGTH] for recorded in rest.split())])]
    if keyword in ("lane", "rank"):
        return [f"{keyword}s {rest.replace(' ', '=')}"]
    if keyword == "install" and len(words := rest.split(" ", 7)) == 8:
        service, entry, protection, engine, name, namespace, release, where = words
        install = f"{protection} {service} {engine} {name} {namespace} {release} on {entry}"
        return [f"cluster {entry} {where}", install]
    return [] if line in ("version 1", "version 2") else [line]


def _workspace_choice_lines(text: str) -> Iterator[str]:
    """The naming choice of each Fleet workspace, which format 1 shows only in a file's name."""
    for workspace in re.findall(r"\ninstall - - \S+ fleet \S+ (\S+)", text):
        is_own = f"\nfile bootstrap/gitrepo-{workspace}.yaml " in text
        yield f"lanes workspace/{workspace}={'own' if is_own else 'shared'}"
