"""The values, files and combinations of settings that Fleet cannot honour.

One is refused if Fleet would then apply, delete or deploy something that the spec does not want.
"""

import io
import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations_with_replacement

from gitopsmith.base import globs, meter
from gitopsmith.base.patterns import lazy_pattern
from gitopsmith.base.yaml.nodes import plain_map
from gitopsmith.engines.contents import PartContents
from gitopsmith.engines.fleet.behaviour import has_dot_name
from gitopsmith.engines.fleet.write.factor import flattened
from gitopsmith.engines.fleet.write.namespaces import NAMESPACE_RESET, POD_SECURITY
from gitopsmith.engines.parts import PLAIN_PARTS, kinds_of, objects_of
from gitopsmith.engines.refusals import refuse_unknown
from gitopsmith.kube.kustomization import KUSTOMIZATIONS
from gitopsmith.kube.object import CRD, with_their_crds
from gitopsmith.problems.problem import Problem, Problems, some
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import FLEET_NAMES, LocalChart, LocalKustomization
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import Value
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.system.source import Source

# Options that the spec decides, with the setting that does so.
_RESERVED = {
    "name": "names",
    "defaultNamespace": "namespace",
    "helm.releaseName": "release",
    "helm.chart": "chart",
    "helm.repo": "chart",
    "helm.version": "chart",
    "helm.valuesFiles": "valuesFiles",
    "kustomize.dir": "kustomize",
    "targets": "only",
    "overrideTargets": "only",
    "targetCustomizations": "overrides",
}
# Kustomize downloads a single file by itself. For a folder it needs git, which Fleet's agent lacks.
_FILE_URL = lazy_pattern(r"https?://(?!.*(//|\.git/))[^?]+\.(ya?ml|json)")
_KEEP = "helm.sh/resource-policy"
CRDS = lazy_pattern(r"(charts/[^/]+/)*crds/")
_PACKED_SUBCHART = lazy_pattern(r"(charts/[^/]+/)*charts/[^/]+\.tgz")
_SUBCHART = lazy_pattern(r"(charts/[^/]+/)*")
_TEMPLATE = lazy_pattern(r"(charts/[^/]+/)*templates/")
# Helm itself passes over a dot file at the top of templates/, such as an editor's.
_APPLIED = lazy_pattern(r"(crds/|templates/.+/).*\.(ya?ml|json|tpl)")
# The group is the path or glob, unless the template computes it.
_FILES_READ = lazy_pattern(rb'\.Files\b(?:\.(?:Get|GetBytes|Lines|Glob) +"([^"]+)")?')


def faults_in(settings: Settings, source: Source) -> list[Problem]:
    """What is wrong with the settings on Fleet, whichever cluster has them."""
    problems = Problems()
    mistakes = Mistakes(source, problems)
    if settings.skip_crds and _may_install_crds(settings):
        message = "Fleet cannot skip the crds/ of a remote or packed chart, and would install them"
        help = (
            "remove `skipCrds` if the chart has no crds/ or they may be installed; "
            "otherwise unpack the chart and its dependencies into this repo, and use {path: …}"
        )
        mistakes.refuse("skip-crds", message, settings.value.at("skipCrds").place, help)
    for key in settings.labels:
        if key.startswith("fleet.cattle.io/"):
            place = settings.value.at("labels", key).place
            problems.error(f"the label {key} is Fleet's own", place, "choose another key")
    remote_bases = settings.kustomization.remote if settings.kustomization else ()
    for base in remote_bases:
        if not _FILE_URL.fullmatch(base):
            message = f"Fleet cannot fetch the remote base {base}"
            problems.error(message, settings.value.at("kustomize").place, "copy it into this repo")
    _check_folders(settings, problems, mistakes)
    _check_drift(settings, problems, mistakes)
    if settings.engine_options:
        refuse_unknown(_unknown_options(settings.value.at("fleet")), mistakes)
        _check_options(settings, problems, mistakes)
        _check_holding_back(settings, mistakes)
        _check_namespace_options(settings, mistakes)
    return list(problems)


def check_prune(deployment: Deployment, mistakes: Mistakes) -> None:
    """Refuse `prune: false`, unless each of the service's objects tells Helm to keep it."""
    settings = deployment.settings
    if settings.sync.prune:
        return
    bodies = (manifest.body for kind in PLAIN_PARTS for manifest in objects_of(deployment, kind))
    policies = (body.at("metadata", "annotations", _KEEP).data for body in bodies)
    if settings.chart or settings.kustomization or any(policy != "keep" for policy in policies):
        message = "Fleet always prunes: it would delete an object that leaves this service"
        help = f"remove `prune: false`, and annotate each object that must stay with {_KEEP}: keep"
        place = settings.value.at("sync", "prune").place
        mistakes.refuse("prune", message, place, help, **deployment.on)


@lru_cache(maxsize=256)
def _unknown_options(options: Value) -> Sequence[Problem]:
    from gitopsmith.engines.fleet.fields import FLEET_YAML, FleetDecoder

    decoder = FleetDecoder(FLEET_YAML, any_case=True)
    decoder.decode(options.as_node())
    return decoder.mistakes


def _check_drift(settings: Settings, problems: Problems, mistakes: Mistakes) -> None:
    for index, drift in enumerate(settings.ignore_drift):
        if "paths" in drift or "name" in drift:
            continue
        message = "without `name`, Fleet 0.12 ignores no whole object"
        place = settings.value.at("ignoreDrift").data[index].place
        help = "give each object an entry with its name"
        if settings.sync.self_heal:
            message += ", and sync.selfHeal would undo its changes"
            mistakes.refuse_unless_allowed("nameless-drift", message, place, help)
        else:
            problems.warn(message, place, help)


def _check_options(settings: Settings, problems: Problems, mistakes: Mistakes) -> None:
    """Refuse the options under `fleet` that clash with generated ones."""
    options = flattened(settings.engine_options)
    given = settings.value.at("fleet")
    if options.get("helm.templateValues") and options.get("helm.disablePreProcess") is not False:
        message = "Fleet would discard templateValues, since its templating is switched off"
        help = "use `values` with references, or set fleet.helm.disablePreProcess: false"
        mistakes.refuse("template-values", message, given.at("helm", "templateValues").place, help)
    if (forced := options.get("namespace")) and forced != settings.namespace:
        message = f"fleet.namespace would move the release out of {settings.namespace}"
        help = "set `namespace`, and write << service.namespace >> here"
        problems.error(message, given.at("namespace").place, help)
    for key in sorted(options.keys() & _RESERVED):
        place = given.at(*key.split(".")).place
        problems.error(f"fleet.{key} is generated", place, f"use `{_RESERVED[key]}`")


def _check_holding_back(settings: Settings, mistakes: Mistakes) -> None:
    """Refuse an option that switches off what a setting has switched on to hold Fleet back."""
    for option, setting, is_set in (
        ("paused", "sync.auto: false", not settings.sync.auto),
        ("keepResources", "protect: true", settings.protect),
    ):
        if is_set and not settings.engine_options.get(option, True):
            place = settings.value.at("fleet", option).place
            message = f"fleet.{option} would undo `{setting}`"
            mistakes.refuse("undone-setting", message, place, "remove one of the two")


def _check_namespace_options(settings: Settings, mistakes: Mistakes) -> None:
    """Refuse Fleet's own options for the namespace, which replace all that it has."""
    if labels := settings.engine_options.get("namespaceLabels"):
        given = settings.value.at("fleet", "namespaceLabels")
        help = "use the service's `namespaceLabels`, outside `fleet`"
        message = "Fleet would delete the namespace's other labels, such as Rancher's project"
        mistakes.refuse_unless_allowed(NAMESPACE_RESET, message, given.place, help)
        for key in plain_map(labels):
            if key.startswith(POD_SECURITY):
                message = f"Fleet ignores {key} in its own namespaceLabels"
                mistakes.refuse_unless_allowed("ignored-label", message, given.at(key).place, help)
    if settings.engine_options.get("namespaceAnnotations"):
        message = "Fleet would delete the namespace's other annotations, such as Rancher's project"
        place = settings.value.at("fleet", "namespaceAnnotations").place
        help = "put a Namespace object in `manifestsBefore`, and set sync.takeOwnership"
        mistakes.refuse_unless_allowed(NAMESPACE_RESET, message, place, help)


def check_crds(deployment: Deployment, contents: PartContents, problems: Problems) -> None:
    """Refuse an object whose CRD comes too late: Helm looks up a release's kinds at its start."""
    if not contents.may_hold(deployment, CRD):
        return
    parts = {part: contents.of(deployment, part) for part in kinds_of(deployment)}
    meter.charge(sum(map(len, parts.values())), deployment.service)
    for part, crd_part in combinations_with_replacement(parts, 2):
        if (part, crd_part) == ("secrets", "manifestsBefore"):
            continue  # the CRD does not wait for the secrets, so a retry succeeds
        when = "in the same release" if part == crd_part else "in a release that waits for it"
        for member, crd in with_their_crds(parts[part], parts[crd_part]):
            its_crd = f"its CRD ({crd.place.file.name}:{crd.place.line})"
            message = f"Fleet would never install this {member.kind}: {its_crd} is {when}"
            help = _help_for_late_crd(part, crd_part)
            problems.error(message, member.place, help, **deployment.on)


def _help_for_late_crd(part: str, crd_part: str) -> str:
    moves = []
    if part == "manifestsBefore":
        moves.append("this object to `manifests`")
    if part != "manifestsBefore" or crd_part == "manifests":
        moves.append("the CRD to `manifestsBefore`")
    return f"move {' and '.join(moves)}; set sync.takeOwnership if that is installed already"


def _check_folders(settings: Settings, problems: Problems, mistakes: Mistakes) -> None:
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


def _may_install_crds(settings: Settings) -> bool:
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
    if hidden and isinstance(folder, LocalChart):
        return _read_by_chart(folder, hidden)
    if not hidden or has_dot_name(folder.path):
        return hidden
    words: set[str] = set()  # kustomize reads only the files and folders that it names
    for path, content in folder.files.items():
        if posixpath.basename(path) in KUSTOMIZATIONS:
            words.update(re.findall(r"[\w.-]+", content.decode(errors="replace")))
    return [path for path in hidden if words.issuperset(re.findall(r"(?<![^/])\.[^/]+", path))]


def _read_by_chart(chart: LocalChart, names: list[str]) -> list[str]:
    """The named files that Helm applies, or that a template reads. A computed path may be any."""
    templates = (content for name, content in chart.files.items() if _TEMPLATE.match(name))
    paths = (path for template in templates for path in _FILES_READ.findall(template))
    patterns = {path.decode(errors="replace") or "*" for path in paths}
    read = []
    for name in names:
        path = _SUBCHART.sub("", name, count=1)
        if _APPLIED.fullmatch(path) or any(globs.any_choice(glob, path) for glob in patterns):
            read.append(name)
    return read
