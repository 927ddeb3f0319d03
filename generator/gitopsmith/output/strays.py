"""Files in the generated folder that are not generated, and yet change what the engine deploys."""

import re
from collections.abc import Collection, Iterable

# Argo CD merges the first kind into the Application, over all that the spec says. The others make
# Helm or Fleet leave files out.
_SETTINGS_FILE = re.compile(r"(^|/)(\.argocd-source(-[^/]*)?\.yaml|\.helmignore|\.fleetignore)$")
# In a folder that an engine reads, one of these makes it read that folder with another tool.
_SWITCH = re.compile(r"(kustomization\.ya?ml|Kustomization|Chart\.yaml)")
_PART_OF_A_CHART = re.compile(r"values\.yaml|(templates|crds|charts)/.*\.(ya?ml|json|tpl|tgz)")


def outranking(strays: Iterable[str], generated: Collection[str]) -> list[str]:
    """Those of the `strays` that take part in rendering something that is generated."""
    return sorted(path for path in strays if _takes_part(path, generated))


def _takes_part(path: str, generated: Collection[str]) -> bool:
    folder, _, name = path.rpartition("/")
    if _SETTINGS_FILE.search(path):
        return not folder or any(other.startswith(f"{folder}/") for other in generated)
    if _SWITCH.fullmatch(name) and (folder == "apps" or f"{folder}/fleet.yaml" in generated):
        return True
    while folder:
        is_chart = f"{folder}/Chart.yaml" in generated
        if is_chart and _PART_OF_A_CHART.fullmatch(path.removeprefix(f"{folder}/")):
            return True
        folder = folder.rpartition("/")[0]
    return False
