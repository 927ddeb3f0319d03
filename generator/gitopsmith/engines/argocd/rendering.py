"""Where Argo CD renders otherwise than plain Helm."""

import posixpath

from gitopsmith import globs
from gitopsmith.engines.argocd import drops_helm
from gitopsmith.engines.rendering import Content, Rendering, plain_objects
from gitopsmith.errors import Problems
from gitopsmith.resolve.folders import KUSTOMIZATIONS, RepoFolders
from gitopsmith.resolve.settings import Settings
from gitopsmith.source import Source
from gitopsmith.trees import Map
from gitopsmith.yaml.nodes import plain_map

_OF_HELM = "parameters fileParameters valueFiles skipCrds namespace kubeVersion apiVersions"


class ArgoCDRendering(Rendering):
    not_applied = (
        "sources",
        "source.kustomize",
        "source.plugin",
        *(f"source.helm.{key}" for key in _OF_HELM.split()),
    )
    skip_schema_option = "source.helm.skipSchemaValidation"

    def git_folder(self, source: Source, path: str, settings: Settings) -> Content:
        """Only without its `helm` block may an Application name something other than a chart."""
        place, names = settings.value.at("chart").place, source.names(path)
        folders = RepoFolders(source, Problems())
        if not drops_helm(settings.engine_options):
            return folders.chart(path, place) if "Chart.yaml" in names else []
        options = plain_map(settings.engine_options["source"].get("directory"))
        if not any(options.values()):
            if any(name in names for name in KUSTOMIZATIONS):
                return folders.kustomization(path, place)
            if "Chart.yaml" in names:
                return folders.chart(path, place)
        files = filter(source.kind, source.walk(path, place))  # it passes over a dangling symlink
        read = [each for each in files if _is_read(posixpath.relpath(each, path), options)]
        return plain_objects(source, read)


def _is_read(name: str, options: Map) -> bool:
    include, exclude = str(options.get("include") or "*"), str(options.get("exclude") or "")
    is_reached = bool(options.get("recurse")) or "/" not in name
    return is_reached and globs.any_choice(include, name) and not globs.any_choice(exclude, name)
