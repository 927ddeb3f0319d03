"""What an engine offers. Only `title`, the two kinds and `write` have no default."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from gitopsmith.spec.format import EngineFormat

if TYPE_CHECKING:  # every command that reads a spec imports each engine, and needs none of these
    from gitopsmith.engines.observing import CommitJudge, Observer
    from gitopsmith.engines.rendering import Rendering
    from gitopsmith.engines.scanning.scanner import Scanner
    from gitopsmith.engines.tree import Installed, Tree
    from gitopsmith.kube.object import KubeObject
    from gitopsmith.problems.problem import Problem, Problems
    from gitopsmith.resolve.estate import Deployment, Estate
    from gitopsmith.resolve.settings import Settings
    from gitopsmith.spec.model import Spec


class Engine(EngineFormat, Protocol):
    title: str  # as prose calls it
    root_kind: str  # what is applied by hand, and owns all the rest
    part_kind: str  # what installs one part of a deployment
    keeping_annotation: str = ""  # with which an object outlives its release
    # Where its own settings list images for a kustomization, as `kustomize edit set image` does.
    kustomize_images: tuple[str, ...] = ()
    options_by_hand: ClassVar[Mapping[str, str]] = {}  # of the project, for an ejected folder

    def check(self, deployment: Deployment) -> None:
        """Raise for options that make no sense. Every command asks, not only `generate`."""
        return

    def write(
        self, estate: Estate, tree: Tree, pins: Mapping[str, str], problems: Problems
    ) -> None:
        """Add the files, and record what they install: to change that is to uninstall.

        What the engine cannot honour goes to `problems`. `pins` are the last run's.
        """

    def keeps(self, settings: Settings, member: KubeObject) -> bool:
        """Whether an object stays on the cluster when its release no longer has it."""
        return False

    def keeps_on_uninstall(self, settings: Settings, member: KubeObject) -> bool:
        """Whether an object stays on the cluster when its whole release is uninstalled."""
        return self.keeps(settings, member)

    def removal_warnings(self, before: list[Installed], after: list[Installed]) -> list[Problem]:
        return []

    def rendering(self) -> Rendering:
        from gitopsmith.engines.rendering import Rendering

        return Rendering()

    def observer(self, spec: Spec, tree: Tree, history: CommitJudge) -> Observer | None:
        """For `status`. The tree has its `units`."""
        return None

    def scanner(self) -> Scanner[Any] | None:
        """For `lint` and `inspect`."""
        return None
