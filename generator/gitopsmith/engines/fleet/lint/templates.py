"""What Helm makes of a bundle's `templates/`, with a Chart.yaml or without."""

import re
from collections.abc import Iterator

from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import is_set, map_at
from gitopsmith.engines.fleet.lint.reach import Reach
from gitopsmith.engines.fleet.scan import BundleDeployment
from gitopsmith.engines.scanning.manifests import foreign_braces
from gitopsmith.engines.scanning.reader import join
from gitopsmith.problems.rule import Finding, Rule

_VALUE = re.compile(r"\{\{[^{}]*?(?<![\w)])(\.Values\.(\w+))")
_HELPER = re.compile(r'\{\{[^{}]*?\b((?:include|template) +"([^"]+)")')
_HELP = "add a Chart.yaml beside templates/"


def check(reach: Reach) -> Iterator[Finding]:
    reader = reach.reader
    charts: dict[tuple[str, tuple[str, ...]], None] = {}  # each folder with its templates
    for folder, deployments in reach.by_folder.items():
        for deployment in deployments:
            chart = deployment.chart and deployment.chart.path
            if not chart and any(file.role == "template" for file in deployment.files):
                chart = folder.path
                yield from _without_chart(deployment)
            if chart:
                # Fleet reads no .helmignore, so Helm runs every template that is carried.
                below = f"{join(chart, 'templates')}/"
                paths = tuple(path for path in deployment.paths if path.startswith(below))
                charts[chart, paths] = None
    for chart, paths in charts:
        yield from foreign_braces(reader.chart(chart), list(map(reader.template, paths)))


TEMPLATES_WITHOUT_CHART = Rule(
    "templates-without-chart", "warning", "A folder has Helm's `templates/`, but no `Chart.yaml`."
)


def _without_chart(deployment: BundleDeployment) -> Iterator[Finding]:
    """Fleet makes up a chart of the YAML files in templates/, and of nothing else."""
    reader = deployment.reader
    paths = [each.path for each in deployment.files if each.role == "template"]
    files = [File.decode(reader.real(x), reader.content(x)) for x in paths]
    carried = deployment.folder.files
    helpers = b"".join(reader.content(carried[x]) for x in carried if x.endswith(".tpl"))
    lost = _lost_values(deployment)
    for file in files:
        for number, line in enumerate(file.lines, 1):
            if (found := _VALUE.search(line)) and found[2] in lost:
                message = f"with no Chart.yaml, Helm gets no values.yaml, so {found[1]} is empty"
            elif (found := _HELPER.search(line)) and f'define "{found[2]}"'.encode() in helpers:
                message = f"with no Chart.yaml, Helm gets no .tpl file, so {found[1]} fails"
            else:
                continue
            place = Place(file, number, found.start(1) + 1, len(found[1]))
            yield TEMPLATES_WITHOUT_CHART.at(place, message, _HELP)
            return


def _lost_values(deployment: BundleDeployment) -> set[str]:
    """The top-level keys that only the bundle's values.yaml sets."""
    path, options = deployment.folder.files.get("values.yaml"), deployment.options
    if not path or is_set(options, "helm.valuesFrom"):
        return set()
    keys = {key for each in deployment.reader.parse(path).documents for key in map_at(each)}
    return keys - map_at(deployment.values).keys() - map_at(options, "helm.templateValues").keys()
