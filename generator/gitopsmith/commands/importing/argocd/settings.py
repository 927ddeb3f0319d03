"""One Application as a unit: the spec's settings where they say the same, and `argocd` else."""

import re
from collections.abc import Iterator
from functools import reduce

from gitopsmith.base.trees import merged
from gitopsmith.base.yaml.nodes import as_go, text_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.commands.importing.argocd import content
from gitopsmith.commands.importing.argocd.family import Family
from gitopsmith.commands.importing.model import Data, ImportedRelease
from gitopsmith.commands.importing.objects import helm_hooks, title
from gitopsmith.engines.argocd.scan import Application, AppSource
from gitopsmith.engines.argocd.scan.model import ValuesLayer
from gitopsmith.engines.argocd.write.apps import FINALIZER
from gitopsmith.engines.argocd.write.retry import retry_policy
from gitopsmith.engines.scanning.reader import join
from gitopsmith.output.lock import LOCK
from gitopsmith.problems.documents import read_documents
from gitopsmith.problems.problem import GitopsmithError, Problems, error
from gitopsmith.resolve.objects import KNOWN_HOOKS

_CREATES, _SERVER_SIDE = "CreateNamespace=true", "ServerSideApply=true"
# What goes wrong in silence with a float. A comparison such as `eq` fails, and deploys nothing.
_NEEDS_INTEGER = re.compile(rb'printf "[^"]*%\d*d|(kind|type)Is "int')
_WRITE_BACK = "argocd-image-updater.argoproj.io/write-back-method"


def unit_of(application: Application, family: Family) -> ImportedRelease:
    """It has no service or entry yet. Raises where a spec cannot say the same."""
    if why := content.refusal(application) or content.fault(application):
        raise error(why)
    as_written = _as_written(application, family)
    try:
        unit = _modelled(application, family)
    except GitopsmithError as failure:
        if not as_written:
            raise
        as_written.carried = failure.problems[0].message
        return as_written
    unit.as_written = as_written
    return unit


def _modelled(application: Application, family: Family) -> ImportedRelease:
    if why := content.opacity(application, family.scan.repo):
        raise error(why)
    main, *others = content.content_sources(application)
    source = content.source_options(main)
    skips_crds = source.get("helm", {}).pop("skipCrds", False)
    extras = {
        "source": {key: option for key, option in source.items() if option},
        "sources": [as_go(each.node, nulls=False) for each in others],
    }
    unit = bare_unit(application, family, extras)
    unit.settings |= {"skipCrds": True} if skips_crds else {}
    _add_content(unit, main, family)
    unit.origins += main.files
    if application.annotation(_WRITE_BACK).startswith("git"):
        unit.caveats.append("Image Updater writes to files in git, which are now generated")
    becomes_float = not all(map(content.is_large, content.number_parameters(main)))
    if (
        becomes_float
        and main.kind == "helm"
        and any(map(_NEEDS_INTEGER.search, unit.files.values()))
    ):
        unit.caveats.append("its chart may need an integer where a parameter is now a float value")
    if "ARGOCD_APP_SOURCE_PATH" in repr(source):
        unit.caveats.append("$ARGOCD_APP_SOURCE_PATH is now a generated folder")
    return unit


def _as_written(application: Application, family: Family) -> ImportedRelease | None:
    """With its own sources, which go on reading the old files. None if those are generated."""
    reader = family.scan.reader
    unit = bare_unit(application, family, {"sources": content.written_sources(application)})
    for source in application.sources:
        paths = [each.path for each in source.layers if each.path]
        if source.local and source.kind != "ref":
            if source.path not in ("", "."):
                paths += reader.files(source.path)
            elif source.kind in ("directory", "plugin"):
                unit.caveats.append("it reads the top of the repo, where the new files go too")
        # An encrypted file stays where it is, since a copy would be plain text.
        public = (path for path in paths if not reader.source.is_filtered(path))
        unit.files |= {path: reader.content(path) for path in public}
    is_generated = any(path.startswith("deploy/") for path in unit.files)
    return None if is_generated and reader.kind(f"deploy/{LOCK}") else unit


def bare_unit(application: Application, family: Family, of_sources: Data) -> ImportedRelease:
    """All but what it deploys."""
    unit = ImportedRelease(
        application.name, "", "", {"namespace": content.namespace_of(application)}
    )
    unit.origins = [application.node.file.name]
    settings, spec = unit.settings, application.manifest["spec"]
    metadata, made_by = content.own_metadata(application), family.set_of(application)
    finalizers = metadata.get("finalizers", [])
    if not any(each.startswith(FINALIZER) for each in finalizers):
        settings["protect"] = True
    elif finalizers == [FINALIZER]:
        del metadata["finalizers"]
    sync, policy = _sync(application, in_set=bool(family.scan.sets))
    extras = {key: spec[key] for key in spec if key not in ("source", "sources", "destination")}
    extras |= {
        "metadata": metadata,
        "destination": {} if application.destination.namespace else {"namespace": None},
        **of_sources,
        "syncPolicy": policy,
        "applicationSet": content.set_options(made_by) if made_by else {},
    }
    settings |= {"sync": sync} if sync else {}
    settings["argocd"] = {key: item for key, item in extras.items() if item not in ({}, [])}
    return unit


def _add_content(unit: ImportedRelease, source: AppSource, family: Family) -> None:
    reader, place = family.scan.reader, source.node.place
    if source.kind == "directory":
        unit.objects = content.plain_objects(source, reader)
        unit.files = {path: reader.content(path) for path in source.files}
        if not unit.objects:
            raise error(f"{source.path} holds no manifests")
        for body in unit.objects:
            if unknown := helm_hooks(body) - KNOWN_HOOKS:
                raise error(f"Helm would drop {title(body)}, which has the hook {min(unknown)}")
        return
    if source.local and source.path in ("", "."):
        raise error("its source is the repo's root")
    if source.kind == "kustomize":
        unit.settings["kustomize"] = source.path
        unit.files = family.folders.kustomization(source.path, place).files
        for component in source.options.get("components", ()):
            if not any(path.startswith(join(source.path, component) + "/") for path in unit.files):
                raise error(f"only the Application names the component {component}")
        return
    unit.settings["release"], unit.values = source.release, _own_values(source)
    unit.layers = list(_written_values(source))
    if source.local:
        files = family.folders.chart(source.path, place).files
        unit.files = {f"{source.path}/{name}": data for name, data in files.items()}
        unit.settings["chart"] = {"path": source.path}
    else:
        unit.settings["chart"] = content.remote_chart(source)


def _is_default(layer: ValuesLayer, source: AppSource) -> bool:
    return source.local and layer.path == join(source.path, "values.yaml")


def _own_values(source: AppSource) -> Data:
    """Less what comes only from the chart's own values.yaml, which some list among their files."""
    given = [each.values or {} for each in source.layers if not _is_default(each, source)]
    if len(given) == len(source.layers):
        return source.values
    return _also_in(source.values, reduce(merged, given, {}))


def _also_in(values: Data, given: Data) -> Data:
    """A null stays, since Helm takes it otherwise from a user than from a chart."""
    kept: Data = {}
    for key, item in values.items():
        if isinstance(item, dict) and isinstance(given.get(key, {}), dict):
            item = _also_in(item, given.get(key, {}))
            kept |= {key: item} if item or key in given else {}
        elif key in given or item is None:
            kept[key] = item
    return kept


def _written_values(source: AppSource) -> Iterator[Node]:
    for layer in source.layers:
        if _is_default(layer, source):
            continue
        if layer.origin == "values" and not layer.path:  # its comments are inside a string
            text = text_at(source.node, "helm.values")
            yield from read_documents(text.encode(), source.node.file.name, Problems())[:1]
        elif layer.node:
            yield layer.node


def _sync(application: Application, in_set: bool) -> tuple[Data, Data]:
    """The `sync` setting, and what turns the policy generated from it into the old one."""
    policy, sync = dict(application.sync_policy), {}
    automated = policy.pop("automated", None)
    if automated is None or not automated.get("enabled", True):
        sync["auto"] = False
    else:
        sync |= {} if automated.get("prune") else {"prune": False}
        sync |= {"selfHeal": True} if automated.get("selfHeal") else {}
        policy |= {"automated": {"allowEmpty": True}} if automated.get("allowEmpty") else {}
    options = policy.pop("syncOptions", [])
    sync |= {"serverSide": True} if _SERVER_SIDE in options else {}
    extra = [each for each in options if each not in (_CREATES, _SERVER_SIDE)]
    if not {_CREATES, "CreateNamespace=false"} & set(options):
        extra.append("CreateNamespace=false")
    policy |= {"syncOptions": extra} if extra else {}
    generated = retry_policy(in_set, sync.get("auto", True))
    if (retry := policy.pop("retry", None)) != generated:
        policy["retry"] = _replacing(generated, retry)
    return sync, policy


def _replacing(generated: object, wanted: object) -> object:
    """A pass-through merges, so it needs a null for each generated key that is not wanted."""
    if not isinstance(generated, dict) or not isinstance(wanted, dict):
        return wanted
    return wanted | {key: _replacing(generated[key], wanted.get(key)) for key in generated}
