"""Refuse each setting and option that the project's engine would pass over without a word."""

from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass, replace
from operator import attrgetter

from gitopsmith.base.place import Place
from gitopsmith.base.trees import find
from gitopsmith.engines.contents import Holders, data_kinds
from gitopsmith.engines.engine import Engine
from gitopsmith.problems.problem import Problem, Problems
from gitopsmith.resolve.estate import Estate
from gitopsmith.resolve.settings import Settings
from gitopsmith.resolve.value import LIVE, live_fields_in
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.settings import SettingRow, SettingsTable, rows_of

_DEFAULTS = SettingsTable()
_OF_THE_RESOLVER = ("enabled", "valuesFiles", "byChartVersion", "hold")  # no engine sees these


def check_settings(engine: Engine, estate: Estate, problems: Problems) -> None:
    """Report the settings that the engine does not declare, and the faults that it finds itself."""
    declared = {*engine.honours, *_OF_THE_RESOLVER}
    undeclared = {key: row for key, row in _rows(_DEFAULTS) if key not in declared}
    stacked = {key for key, row in undeclared.items() if not row.is_merged}
    faults: dict[Settings, list[Problem]] = {}  # most clusters of a service share their settings
    for deployment in engine.in_report_order(estate):
        settings = deployment.settings
        if settings not in faults:
            faults[settings] = [
                *_merged_refusals(engine, settings, undeclared),
                *engine.faults_in(settings, estate.spec),
            ]
        for problem in faults[settings]:
            problems.add(problem, **deployment.on)
        if stacked:  # such as `manifests`, whose layers add up and so are not in `Settings`
            for layer in deployment.layers:
                for key in stacked.intersection(fragment.key for fragment in layer.stacked):
                    problems.add(_refusal(engine, key, layer.node.data[key].place), **deployment.on)


def _rows(defaults: object) -> Iterator[tuple[str, SettingRow]]:
    """Each setting's key and row. A table within the table gives its own, such as `sync.auto`."""
    table: type = type(defaults)
    for key, row in rows_of(table).items():
        default = getattr(defaults, row.attribute, None)
        if is_dataclass(default):
            for inner_key, inner in _rows(default):
                attribute = f"{row.attribute}.{inner.attribute}"
                yield f"{key}.{inner_key}", inner._replace(attribute=attribute)
        else:
            yield key, row


def _merged_refusals(
    engine: Engine, settings: Settings, undeclared: dict[str, SettingRow]
) -> Iterator[Problem]:
    """A problem for each undeclared setting that the spec sets to other than its default."""
    for key, row in undeclared.items():
        given = find(settings.value, key.split("."))
        value_in = attrgetter(row.attribute)
        if given and value_in(settings) != value_in(_DEFAULTS):
            yield _refusal(engine, key, given.place)


def _refusal(engine: Engine, key: str, place: Place) -> Problem:
    unsupported = Problem(f"{engine.title} does not support `{key}`", help="remove it")
    return replace(engine.declines.get(key, unsupported), place=place, services={}, clusters={})


def refuse_unknown(unknown: Iterable[Problem], mistakes: Mistakes, **on: str) -> None:
    """Refuse the options that do not fit the engine's fields: a misspelt one holds nothing back.

    A comment allows one, since a later version of the engine may know more than we do.
    """
    for problem in unknown:
        assert problem.place
        mistakes.refuse_unless_allowed(
            "unknown-option", problem.message, problem.place, problem.help, None, **on
        )


def check_live_names(engine: Engine, estate: Estate, problems: Problems) -> None:
    """Refuse a manifest that holds data, and that a new label or annotation would rename."""
    holders = Holders(data_kinds(estate.spec.project))
    mistakes = Mistakes(estate.spec.source, problems)
    for deployment in estate.deployments:
        for manifest in deployment.manifests + deployment.manifests_before:
            if not manifest.body.varies_by & LIVE:
                continue
            holder = holders.holder_in(manifest.body)
            if not holder or engine.keeps(deployment.settings, holder):
                continue
            for key in ("name", "namespace"):
                for live, leaf in live_fields_in(manifest.body.at("metadata", key)):
                    if live.field != "name":
                        message = (
                            f"a new {live} would rename this {holder.kind}, and delete its data"
                        )
                        help = f"use << live.name >>, or keep it with `{engine.keeping_annotation}`"
                        mistakes.refuse_unless_allowed(
                            "live-name", message, leaf.place, help, **deployment.on
                        )
