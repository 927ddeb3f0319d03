"""Turn on server-side apply for the objects that are too large to do without."""

from dataclasses import replace
from functools import lru_cache

from gitopsmith.base.trees import Map, add_to
from gitopsmith.base.yaml.nodes import plain_list, plain_map
from gitopsmith.engines.argocd import SYNC_OPTIONS
from gitopsmith.engines.argocd.write import large
from gitopsmith.engines.argocd.write.large import OFF, ON, WITHOUT_LIMIT, Large
from gitopsmith.engines.object_chart import object_chart
from gitopsmith.engines.parts import Install, Part, objects_of
from gitopsmith.problems.problem import Problems
from gitopsmith.resolve.files import Manifest
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import Value, build


def annotate_large_objects(part: Part, problems: Problems) -> Part:
    """For manifests. An annotation arrives with its object; an Application's option may be late."""
    if not part.chart:
        return part
    written = [objects_of(install.deployment, part.kind) for install in part.installs]
    fitted = [
        tuple(_fitted(manifest, install, problems) for manifest in objects)
        for install, objects in zip(part.installs, written, strict=True)
    ]
    if fitted == written:
        return part
    chart, values = object_chart(part.name, fitted)
    pairs = zip(part.installs, values, strict=True)
    return replace(part, chart=chart, installs=[replace(old, values=new) for old, new in pairs])


def with_sync_option(spec: dict[str, object], install: Install, problems: Problems) -> Map:
    """For a chart or kustomization, whose objects are not ours to change."""
    if install.kind == "chart":
        for found in large.in_source(install):
            if _is_ours_to_turn_on(found, install, problems):
                spec = add_to(spec, {"syncPolicy": {"syncOptions": [ON]}})
    return spec


def sync_options(settings: Settings) -> list[str]:
    """Those that the spec itself gives."""
    policy = plain_map(settings.engine_options.get("syncPolicy"))
    return list(map(str, plain_list(policy.get("syncOptions"))))


def _fitted(manifest: Manifest, install: Install, problems: Problems) -> Manifest:
    found = large.in_manifest(manifest.body)
    if found and _is_ours_to_turn_on(found, install, problems):
        return manifest._replace(body=_annotated(manifest.body))
    return manifest


def _is_ours_to_turn_on(found: Large, install: Install, problems: Problems) -> bool:
    """Not if the spec has seen to it, nor if it forbids it, which is reported."""
    settings = install.deployment.settings
    options = sync_options(settings) if install.is_main else []
    setting = settings.value.at("sync", "serverSide")
    if found.opts_out:
        way_out = f"remove {OFF} from its annotation"
    elif any(option in options for option in WITHOUT_LIMIT):
        return False
    elif OFF in options:
        way_out = f"remove {OFF} from argocd.syncPolicy.syncOptions"
    elif setting.data is False:
        way_out = f"set sync.serverSide to true for this service: {setting.place} turns it off"
    else:
        return not settings.sync.server_side
    message = "an object over 256 KiB needs server-side apply, which is turned off"
    report = problems.error if found.is_certain else problems.warn
    report(message, found.place, way_out, **install.deployment.on)
    return False


@lru_cache(maxsize=256)  # clusters that share an object go on sharing it
def _annotated(body: Value) -> Value:
    metadata = body.data["metadata"].data
    annotations = plain_map(metadata["annotations"].data) if "annotations" in metadata else {}
    options = f"{annotations[SYNC_OPTIONS].data},{ON}" if SYNC_OPTIONS in annotations else ON
    added = {"annotations": annotations | {SYNC_OPTIONS: options}}
    return build(body.data | {"metadata": metadata | added}, body.node, body.layer)
