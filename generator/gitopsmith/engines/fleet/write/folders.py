"""What Fleet would make of the files of a local chart or kustomization, other than is meant."""

import io
import posixpath
import re
from functools import lru_cache

from gitopsmith.base import globs
from gitopsmith.engines.fleet.behaviour import has_dot_name
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.problems.problem import Problems, some
from gitopsmith.resolve.folders import FLEET_NAMES, LocalChart, LocalKustomization
from gitopsmith.resolve.settings import Settings
from gitopsmith.spec.mistakes import Mistakes

CRDS = re.compile(r"(charts/[^/]+/)*crds/")
_PACKED_SUBCHART = re.compile(r"(charts/[^/]+/)*charts/[^/]+\.tgz")
_SUBCHART = re.compile(r"(charts/[^/]+/)*")
_TEMPLATE = re.compile(r"(charts/[^/]+/)*templates/")
# Helm itself passes over a dot file at the top of templates/, such as an editor's.
_APPLIED = re.compile(r"(crds/|templates/.+/).*\.(ya?ml|json|tpl)")
# The group is the path or glob, unless the template computes it.
_FILES_READ = re.compile(rb'\.Files\b(?:\.(?:Get|GetBytes|Lines|Glob) +"([^"]+)")?')


def check_folders(settings: Settings, problems: Problems, mistakes: Mistakes) -> None:
    """Refuse the files that are needed, and that Fleet would not carry as they are."""
    for key, folder in ("chart", settings.local_chart), ("kustomize", settings.kustomization):
        if folder is None:
            continue
        place = settings.value.at(key).place
        if needed := _needed_dot_files(folder):
            message = f"Fleet would leave out {some(needed)}, as it does all names with a dot first"
            help = "rename what is needed"
            if key == "chart":
                help += ", and list the rest in the chart's .helmignore"
            mistakes.refuse("dot-file", message, place, help)
        for name in folder.files:
            if posixpath.basename(name) in FLEET_NAMES:
                message = f"Fleet would take {name} for a bundle of its own"
                problems.error(message, place, "rename it")


def may_install_crds(settings: Settings) -> bool:
    """Whether the chart may have a crds/ that cannot be left out of the bundle."""
    chart = settings.local_chart
    if chart is None:
        return bool(settings.chart)
    archives = (chart.files[name] for name in chart.files if _PACKED_SUBCHART.fullmatch(name))
    return bool(chart.repos) or any(map(_may_hold_crds, archives))


@lru_cache(maxsize=16)
def _may_hold_crds(archive: bytes) -> bool:
    import tarfile

    try:
        with tarfile.open(fileobj=io.BytesIO(archive)) as packed:
            names = [name.partition("/")[2] for name in packed.getnames()]
    except (tarfile.TarError, EOFError):
        return False  # Helm cannot read it either, and installs nothing
    return any(CRDS.match(name) or _PACKED_SUBCHART.fullmatch(name) for name in names)


@lru_cache(maxsize=256)
def _needed_dot_files(folder: LocalChart | LocalKustomization) -> list[str]:
    """The files below a name with a dot first, less those that nothing reads."""
    hidden = [name for name in folder.files if has_dot_name(name)]
    if not hidden:
        return []
    if isinstance(folder, LocalChart):
        patterns = _patterns_read(folder)
        return [name for name in hidden if _chart_reads(name, patterns)]
    if has_dot_name(folder.path):
        return hidden
    named = _names_in_kustomizations(folder)
    return [path for path in hidden if named.issuperset(re.findall(r"(?<![^/])\.[^/]+", path))]


def _patterns_read(chart: LocalChart) -> set[str]:
    """The globs of the files that a chart's templates read. A computed path may be any."""
    templates = (content for name, content in chart.files.items() if _TEMPLATE.match(name))
    paths = (path for template in templates for path in _FILES_READ.findall(template))
    return {path.decode(errors="replace") or "*" for path in paths}


def _chart_reads(name: str, patterns: set[str]) -> bool:
    in_own_chart = _SUBCHART.sub("", name, count=1)
    if _APPLIED.fullmatch(in_own_chart):
        return True
    return any(globs.any_choice(pattern, in_own_chart) for pattern in patterns)


def _names_in_kustomizations(kustomization: LocalKustomization) -> set[str]:
    """Every word that could be the name of a file or folder. Kustomize reads only what is named."""
    names: set[str] = set()
    for path, content in kustomization.files.items():
        if posixpath.basename(path) in KUSTOMIZATIONS:
            names.update(re.findall(r"[\w.-]+", content.decode(errors="replace")))
    return names
