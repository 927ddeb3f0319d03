"""Move a part's files when its clusters come to need another live label.

An Application reads a new commit's files at once, but gets that commit's spec only later. Meanwhile
it would deploy without the value that has left the files to become live, and a cluster that lacks
the label would be stopped in that state. If the files have moved, the old spec fails instead.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from gitopsmith.engines.live import may_be_lacking
from gitopsmith.engines.parts import Install, Part
from gitopsmith.engines.tree import Tree
from gitopsmith.trees import find
from gitopsmith.yaml.nodes import plain_map


def in_live_folder(part: Part, tree: Tree, pins: Mapping[str, str]) -> Part:
    """The part, with a `variant` that is a digest of the labels that each entry must have."""
    # An old spec that ignores missing files would deploy no values at all. It may still be
    # running when the option leaves the spec, so the lock remembers that these never move.
    pin = f"values/{part.service.name}"
    if not part.chart and (pin in pins or any(map(_ignores_missing_files, part.installs))):
        tree.pins[pin] = "fixed"
        return part
    needs = sorted(
        f"{install.deployment.cluster.name} {live.field} {live.key}"
        for install in part.installs
        for live in may_be_lacking(install)
    )
    if not needs:
        return part
    digest = hashlib.sha256("\n".join(needs).encode()).hexdigest()[:8]
    return replace(part, variant=f".live-{digest}")


def _ignores_missing_files(install: Install) -> bool:
    options = install.deployment.settings.engine_options
    helm = plain_map(find(options, ("source", "helm"))) if options else {}
    return bool(helm.get("ignoreMissingValueFiles"))
