"""Each remote chart's versions on the clusters, beside the newest that its repo has."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from gitopsmith.analysis.words import chart_name, columns, count
from gitopsmith.base.place import Place
from gitopsmith.base.semver import Rank, is_below, rank
from gitopsmith.base.trees import Json
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.render.downloads import Downloads
from gitopsmith.render.work import working
from gitopsmith.resolve.estate import Estate
from gitopsmith.spec.model import Spec

# A repo with several charts tags them like `podinfo-6.1.0` or `charts/app/v1.2.3`.
_PREFIX = re.compile(r"(.*?[-/_](?=v?\d+\.))??(?=v?\d+\.)")


@dataclass
class ChartUse:
    """One service's use of one remote chart. `versions` go by cluster."""

    service: str
    name: str
    source: dict[str, str]
    place: Place
    versions: dict[str, str] = field(default_factory=dict)
    newest: str | None = None
    failure: Problem | None = None

    @property
    def is_outdated(self) -> bool:
        newest = _split(self.newest or "")[1]
        return any(is_below(_split(each)[1], newest) for each in self.versions.values())

    def as_data(self) -> dict[str, Json]:
        data = {"service": self.service, "chart": self.name}
        failure = {"error": hide(self.failure.message)} if self.failure else {}
        return {**data, "versions": self.versions, "newest": self.newest, **failure}


def remote_charts(estate: Estate) -> list[ChartUse]:
    found: dict[tuple[object, ...], ChartUse] = {}
    for service in estate.spec.services:
        for cluster in estate.spec.stage_of:
            each = estate.clusters[cluster].get(service)
            chart = each.settings.chart if each else None
            if each and chart and ("repo" in chart or "git" in chart):
                key = service, *map(chart.get, ("repo", "name", "git", "path"))
                place = each.settings.value.at("chart").place
                found.setdefault(key, ChartUse(service, chart_name(each), chart, place))
                found[key].versions[cluster] = chart.get("version") or chart["ref"]
    return list(found.values())


def look_up(charts: list[ChartUse], problems: Problems, advance: Callable[[], None]) -> None:
    """Fills in `newest`. A repo that fails goes to the problems, and the others are still asked."""
    with working(seconds=120) as work:
        downloads = Downloads(work)

        def find_newest(chart: ChartUse) -> None:
            source, place = chart.source, chart.place
            try:
                if "git" in source:
                    known = work.once(downloads.git_tags, source["git"], place=place)
                else:
                    known = work.once(
                        downloads.versions, source["repo"], source["name"], place=place
                    )
                chart.newest = _newest(known, list(chart.versions.values()))
            except GitopsmithError as failure:
                chart.failure = failure.problems[0]

        work.each(find_newest, charts, advance)
    for chart in charts:
        if chart.failure:
            problems.add(chart.failure, chart.service)


def _newest(known: list[str], in_use: list[str]) -> str | None:
    """A pre-release counts only if one is in use."""
    prefixes = {_split(each)[0] for each in in_use}
    takes_pre_releases = any((own := rank(_split(x)[1])) and not own.is_release for x in in_use)
    ranks: dict[str, Rank] = {}
    for tag in known:
        prefix, version = _split(tag)
        found = rank(version) if prefix in prefixes and "." in version else None
        if found and (found.is_release or takes_pre_releases):
            ranks[tag] = found
    return max(ranks, key=ranks.__getitem__, default=None)


def _split(tag: str) -> tuple[str, str]:
    found = _PREFIX.match(tag)
    return (found[0], tag[found.end() :]) if found else ("", tag)


def as_text(charts: list[ChartUse], spec: Spec) -> list[str]:
    """A column for each stage. The clusters that are in none share one."""
    if not charts:
        return ["No service has a remote chart."]
    stages = list(dict.fromkeys(spec.stage_of.values()))
    heads = [stage or ("OTHERS" if spec.stages else "IN USE") for stage in stages]
    rows = [["SERVICE", "CHART", *heads, "NEWEST", ""]]
    for chart in charts:
        on: dict[str, dict[str, None]] = defaultdict(dict)
        for cluster, version in chart.versions.items():
            on[spec.stage_of[cluster]][version] = None
        cells = [", ".join(on[stage]) or "-" for stage in stages]
        note = "failed" if chart.failure else "outdated" if chart.is_outdated else ""
        rows.append([chart.service, chart.name, *cells, chart.newest or "?", note])
    outdated = sum(each.is_outdated for each in charts)
    return [*columns(rows), "", f"{count(len(charts), 'remote chart')}: {outdated:,} outdated."]
