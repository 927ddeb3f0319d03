"""The registry of engines. Each turns an Estate into files, and none knows another."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from gitopsmith.base import limits, meter
from gitopsmith.problems.problem import Problems, metered

if TYPE_CHECKING:
    from gitopsmith.engines.engine import Engine
    from gitopsmith.engines.tree import Tree
    from gitopsmith.resolve.estate import Estate
    from gitopsmith.spec.format import Format

# By each engine's name, the package that has it as `ENGINE`. The first is the default.
REGISTRY = {
    "fleet": "gitopsmith.engines.fleet",
    "argocd": "gitopsmith.engines.argocd",
}


def named(name: str) -> Engine:
    engine: Engine = import_module(REGISTRY[name]).ENGINE
    return engine


def every() -> dict[str, Engine]:
    return {name: named(name) for name in REGISTRY}


@cache
def spec_format() -> Format:
    from gitopsmith.spec.format import Format

    return Format(every())


def build(
    estate: Estate,
    problems: Problems,
    naming_choices: Mapping[str, str] | None = None,
    prefix: str = "",
    is_kept_by_hand: bool = False,
) -> Tree:
    """The generated folder of one of `Estate.installations`, as its engine writes it.

    `prefix` leads from the top of the git repo to where `project.path` starts.
    """
    from gitopsmith.engines.installed import as_installed, report_by_name
    from gitopsmith.engines.refusals import check_live_names, check_settings
    from gitopsmith.engines.tree import Tree

    project = estate.spec.project
    engine = named(project.engine)
    assert project in estate.spec.installations.values()
    # A group that changes nothing but a hold gets no files.
    installed = as_installed(estate.joined(but_for=["hold"]))
    tree = Tree(installed.spec, prefix + project.path, is_kept_by_hand)
    engine_problems = Problems()
    with metered():
        meter.set_limit(limits.WORK * estate.spec.limit_factor)
        engine.write(installed, tree, naming_choices or {}, engine_problems)
        tree.finish()
        check_settings(engine, installed, engine_problems)
        check_live_names(engine, installed, engine_problems)
        report_by_name(engine_problems, estate.spec, problems)
    return tree
