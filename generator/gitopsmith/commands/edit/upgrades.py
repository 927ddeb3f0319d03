"""Render the deployments whose chart a release moves, and refuse what the move would break."""

import shutil
from collections.abc import Callable, Collection, Iterator
from functools import partial

from gitopsmith import engines, pipeline
from gitopsmith.analysis.compare.estates import DeploymentPair, deployment_pairs
from gitopsmith.base.groups import grouped
from gitopsmith.base.ranges import exact_release
from gitopsmith.commands.edit.draft import Draft
from gitopsmith.commands.edit.regions import where
from gitopsmith.problems.problem import GitopsmithError, Problem, Problems
from gitopsmith.problems.rule import Finding
from gitopsmith.render.charts import Charts
from gitopsmith.render.work import working
from gitopsmith.resolve.estate import Deployment, Estate
from gitopsmith.spec.model import names_in
from gitopsmith.system.source import Source

# Gives what `gitopsmith check` finds in some deployments of an estate.
Checker = Callable[[Estate, list[Deployment]], list[Finding]]

_RENDER_FAILED = "render-failed"
_UNKNOWN_VALUE = "unknown-value"
_SECONDS_TO_FETCH = 60
_HOW_TO_CHECK = "run `gitopsmith check` where Helm and the chart can be had, before you push"

# Each finding by its definition, its cluster entry, and what is wrong.
_Faults = dict[tuple[str, str, str], Finding]


def check_upgrades(draft: Draft, checker: Checker) -> None:
    """Raise if a chart that moves would newly fail or ignore a value. Warn if that is not known."""
    pairs = [pair for effect in draft.effects for pair in effect.pairs if _moves_chart(pair)]
    definitions = {pair.new.service.definition for pair in pairs if pair.new}
    if not definitions:
        return
    # Other services are left out, since a check fetches every chart that a cluster has.
    before = _resolve(draft, draft.source, definitions)
    after = _resolve(draft, draft.result, definitions)
    moves = {
        (pair.old, pair.new): None
        for pair in deployment_pairs(before, after)
        if pair.old and pair.new and _moves_chart(pair)
    }
    new_side = list(dict.fromkeys(new for _, new in moves))
    missing = _missing_charts(new_side)
    for reason, unchecked in grouped((why, new) for new, why in missing.items()).items():
        _warn_unchecked(draft, unchecked, after, reason)
    new_side = [new for new in new_side if new not in missing]
    faults = _faults(checker, after, new_side)
    if any(finding.rule.name == _RENDER_FAILED for finding in faults.values()):
        # The chart may only lack an API that another service brings.
        whole = draft.after()
        twins = [whole.clusters[new.cluster.name][new.service.name] for new in new_side]
        faults = _faults(checker, whole, twins)
    if faults:
        checked = [(old, new) for old, new in moves if new not in missing]
        _refuse_new_faults(draft, faults, checked, partial(_faults, checker, before))


def _refuse_new_faults(
    draft: Draft,
    faults: _Faults,
    moves: list[tuple[Deployment, Deployment]],
    faults_before: Callable[[list[Deployment]], _Faults],
) -> None:
    """Raise for each of the faults that the old chart did not have."""
    move_of = {_whose(new): (old, new) for old, new in moves}
    old_side = list(dict.fromkeys(old for old, _ in moves))
    missing = _missing_charts(old_side)
    known = faults_before([old for old in old_side if old not in missing])
    problems = Problems()
    summaries: dict[str, Problem] = {}
    for (definition, entry, fault), finding in faults.items():
        old, new = move_of[definition, entry]
        on = {"service": definition, "cluster": entry}
        is_failure = fault == _RENDER_FAILED
        if (definition, entry, fault) in known:
            if is_failure:
                message = f"{definition} was not checked: it renders with neither version"
                draft.warnings.warn(message, help="`gitopsmith check` says why", cluster=entry)
        elif not is_failure and old in missing:  # the old chart may have ignored it too
            draft.warnings.warn(finding.message, finding.place, finding.help, **on)
        else:
            problem = Problem(finding.message, finding.place, hides_line=finding.hides_line)
            problems.add(problem, **on)
            message = f"the values of {definition} do not fit {_version(new)} of its chart"
            summaries[message] = Problem(message, help=_help(old, new))
    if problems.failed:
        raise GitopsmithError(*problems, *summaries.values())


def _moves_chart(pair: DeploymentPair) -> bool:
    return bool(pair.old and pair.new and pair.old.settings.chart != pair.new.settings.chart)


def _resolve(draft: Draft, source: Source, definitions: Collection[str]) -> Estate:
    problems = Problems()
    problems.tolerate_secrets()
    return pipeline.resolve(source, draft.file_name, problems, draft.engine, lambda _: definitions)


def _missing_charts(deployments: list[Deployment]) -> dict[Deployment, str]:
    """The deployments that cannot be rendered here for want of Helm or the chart, each with why."""
    if not shutil.which("helm"):
        return dict.fromkeys(deployments, "helm is not on PATH")
    with working(_SECONDS_TO_FETCH) as pool:
        names = {deployment.settings.engine for deployment in deployments}
        charts = {name: Charts(engines.named(name).rendering(), pool) for name in names}

        def why_missing(deployment: Deployment) -> str:
            try:
                charts[deployment.settings.engine].of(deployment.settings)
            except GitopsmithError as failure:
                return failure.problems[0].message
            return ""

        reasons = pool.each(why_missing, deployments, lambda: None)
    return {one: reason for one, reason in zip(deployments, reasons, strict=True) if reason}


def _warn_unchecked(draft: Draft, unchecked: list[Deployment], after: Estate, reason: str) -> None:
    for definition, deployments in grouped(
        (one.service.definition, one) for one in unchecked
    ).items():
        for name in where(deployments, after):
            message = f"{definition} was not checked: {reason}"
            draft.warnings.warn(message, help=_HOW_TO_CHECK, cluster=name)


def _faults(checker: Checker, estate: Estate, deployments: list[Deployment]) -> _Faults:
    """The failed renders and the ignored values of some deployments."""
    if not deployments:
        return {}
    faults = {}
    for finding in checker(estate, deployments):
        if finding.rule.name == _RENDER_FAILED:
            fault = _RENDER_FAILED  # Helm's words differ from one version of a chart to the next
        elif finding.rule.name == _UNKNOWN_VALUE:
            fault = finding.message.partition(": did you mean")[0]
        else:
            continue
        for definition, entry in _reach(finding, deployments):
            faults[definition, entry, fault] = finding
    return faults


def _reach(finding: Finding, deployments: list[Deployment]) -> Iterator[tuple[str, str]]:
    """The definition and the cluster entry of each of the deployments that a finding is about."""
    entries = {names_in(name)[0] for name in finding.clusters}
    for deployment in deployments:
        is_about = finding.service in (deployment.service.name, deployment.service.definition)
        if is_about and deployment.cluster.entry.name in entries:
            yield _whose(deployment)


def _whose(deployment: Deployment) -> tuple[str, str]:
    return deployment.service.definition, deployment.cluster.entry.name


def _version(deployment: Deployment) -> str:
    settings = deployment.settings
    chart = settings.chart or {}
    version = settings.local_chart.version if settings.local_chart else chart.get("version")
    return version or chart.get("ref", "")


def _help(old: Deployment, new: Deployment) -> str:
    """How to give each version its own values, with the range that this move needs."""
    was, now = exact_release(_version(old)), exact_release(_version(new))
    skip = "--no-check moves it all the same"
    if not (was and now) or was == now:
        return f"mend the values first (`byChartVersion` needs two exact versions); {skip}"
    bound = ".".join(map(str, max(was, now)))
    lines = [
        f"let the values follow the chart's version. Add this to {new.service.definition}, or to",
        "the override that sets them, and run this command again:",
        "  byChartVersion:",
        f'    "{">=" if now > was else "<"}{bound}":',
        "      values:",
        "        IGNORED_KEY: !unset",
        "        KEY_IN_THIS_VERSION: VALUE",
        skip,
    ]
    return "\n        ".join(lines)
