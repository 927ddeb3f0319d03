"""A diff for people: for a terminal, and for a comment on a pull request."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import unified_diff
from functools import cache
from typing import NamedTuple

from gitopsmith.analysis.compare.estates import Diff, Difference, Field
from gitopsmith.analysis.words import ClusterNames, chart_name, count
from gitopsmith.base.yaml.write import dump, flow
from gitopsmith.problems.markdown import COMMENT_SIZE, code, fenced
from gitopsmith.problems.problem import printable, some
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.resolve.value import Value

_LINE = 100
_LONGEST_COMPARED = 5_000  # lines; difflib takes quadratic time
_LABELS = {
    "removed": "REMOVED",
    "renamed": "RENAMED",
    "uninstalls": "CHANGED WITH A REMOVAL:",
    "added": "added",
    "changed": "changed",
}


class ChangeGroup(NamedTuple):
    """A change that is the same on several clusters. Each line starts with `-`, `+` or a space."""

    kind: str
    subject: str
    clusters: list[str]
    lines: list[str]


def as_text(diff: Diff, revision: str) -> list[tuple[str, str]]:
    """Each line with its kind: that of a Section, `-`, `+` or nothing."""
    names, selectors = ClusterNames(diff.new.spec), _selectors(diff)
    lines: list[tuple[str, str]] = []
    for section in _sections(diff):
        where = f" on {_where(section, names, selectors)}" if section.clusters else ""
        lines.append((section.kind, f"{_LABELS[section.kind]} {section.subject}{where}"))
        lines += [(line[0].strip(), printable(line)) for line in section.lines]
        lines.append(("", ""))
    if diff.removals:
        lines.append(("removed", "This change UNINSTALLS:"))
        lines += [("-", printable(f"- {hide(line)}")) for line in diff.removals]
        lines.append(("", ""))
    return [*lines, ("", _summary(diff, revision))]


def as_markdown(diff: Diff, revision: str) -> str:
    """The gravest comes first, so that what a size limit cuts off is the least of it."""
    names, selectors = ClusterNames(diff.new.spec, most=20), _selectors(diff)
    blocks = ["### gitopsmith diff", _summary(diff, code(revision[:_LINE]))]
    if diff.removals:
        blocks.append("> [!CAUTION]\n> This change **uninstalls**:")
        blocks.append(fenced([f"- {hide(line)}" for line in diff.removals]))
    if warnings := [str(replace(each, place=None)) for each in diff.warnings]:
        blocks.append("> [!WARNING]\n> Clusters may get more than is shown here:")
        blocks.append(fenced("\n".join(warnings).split("\n")))
    room, left_out = COMMENT_SIZE - sum(len(block.encode()) + 2 for block in blocks) - 200, 0
    for section in _sections(diff):
        where = f" on {code(_where(section, names, selectors))}" if section.clusters else ""
        block = f"**{_LABELS[section.kind]}** {code(section.subject)}{where}"
        block += f"\n\n{fenced(section.lines)}" if section.lines else ""
        if (size := len(block.encode()) + 2) <= room:
            blocks.append(block)
            room -= size
        else:
            left_out += 1
    if left_out:
        blocks.append(f"**Left out for size: {count(left_out, 'change')}.** Run `gitopsmith diff`.")
    return "\n\n".join(blocks)


def _summary(diff: Diff, revision: str) -> str:
    deployments = [each for each in diff.differences if each.cluster]
    if not deployments:
        nothing = "No rendered object" if diff.rendered else "No deployment"
        return f"{'Only the project' if diff.differences else nothing} changes against {revision}."
    changes = [each.change for each in deployments]
    tally = (f"{changes.count(kind):,} {kind}" for kind in ("added", "changed", "removed"))
    entries = {each.cluster for each in deployments}
    selectors = [name for name in _selectors(diff) if name in entries]
    where = [count(len(entries) - len(selectors), "cluster")] if entries - set(selectors) else []
    if selectors:
        verb = "selects" if len(selectors) == 1 else "select"
        where.append(f"every cluster that {some(selectors)} {verb}")
    return f"Against {revision}: {', '.join(tally)}, on {' and '.join(where)}."


def _selectors(diff: Diff) -> list[str]:
    """The entries that stand for any number of clusters."""
    entries = (diff.old.spec.clusters if diff.old else {}) | diff.new.spec.clusters
    return [name for name, each in entries.items() if each.selector is not None]


def _where(section: ChangeGroup, names: ClusterNames, selectors: list[str]) -> str:
    many = [name for name in selectors if name in section.clusters]
    if not many:
        return names(section.clusters)
    verb = "is a selector" if len(many) == 1 else "are selectors"
    return f"{names(section.clusters)} ({some(many)} {verb}, for many clusters)"


def _sections(diff: Diff) -> list[ChangeGroup]:
    """Each piece of a service's change is given once, with all the clusters that get it."""
    cached_lines = cache(lines_of)
    successors = {each.renamed_to for each in diff.differences}
    reach: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}
    for each in diff.differences:
        kind, subject = _heading(each)
        pieces = list(map(cached_lines, each.fields))
        if kind == "added" and each.new and each.new not in successors:
            chart = each.new.settings.chart or {}
            what = f"{chart_name(each.new)} {chart.get('version') or chart.get('ref', '')}".strip()
            what = what or ("sources" if each.new.is_left_to_engine else "manifests")
            pieces.insert(0, (f"+ {hide(what)}, in {each.new.settings.namespace}",))
        elif kind != "added":
            pieces = pieces or [()]
        for piece in pieces:
            reach.setdefault((kind, subject, piece), []).extend(filter(None, [each.cluster]))
    sections: dict[tuple[str, ...], ChangeGroup] = {}
    for (kind, subject, piece), clusters in reach.items():
        key = kind, subject, *clusters
        sections.setdefault(key, ChangeGroup(kind, subject, clusters, [])).lines.extend(piece)
    services = {name: at for at, name in enumerate(diff.new.spec.services)}
    return sorted(
        sections.values(),
        key=lambda each: (
            list(_LABELS).index(each.kind),
            services.get(each.subject, -1),
            -len(each.clusters),
        ),
    )


def _heading(difference: Difference) -> tuple[str, str]:
    subject = difference.service or "the project"
    if difference.renamed_to:
        return "renamed", f"{subject} to {difference.renamed_to.service.name}"
    if difference.change == "changed" and difference.uninstalls:
        return "uninstalls", subject
    return difference.change, subject


def lines_of(field: Field) -> tuple[str, ...]:
    key, old, new = field
    mark = " " if old and new else "+" if new else "-"
    line = f"{mark} {key}: " + " -> ".join(flow(side.plain()) for side in (old, new) if side)
    if len(line) <= _LINE and "\\n" not in line:
        return (line,)
    if not (old and new):
        return (f"{mark} {key}:", *(f"{mark}   {each}" for each in _block(old or new)))
    changes = list(_changed_lines(_block(old), _block(new)))
    # Text may differ only in what its lines do not show: its type, or its last line break.
    return (f"  {key}:", *changes) if changes else (line,)


def _block(value: Value | None) -> list[str]:
    if value is None:
        return []
    is_text = isinstance(value.data, str) and "\n" in value.data
    return (value.data if is_text else dump(value.plain())).removesuffix("\n").split("\n")


def _changed_lines(old: list[str], new: list[str]) -> Iterator[str]:
    start = 0
    while start < min(len(old), len(new)) and old[start] == new[start]:
        start += 1
    end = 0
    while start + end < min(len(old), len(new)) and old[-1 - end] == new[-1 - end]:
        end += 1
    old, new = (side[max(0, start - 2) : len(side) - max(0, end - 2)] for side in (old, new))
    if len(old) + len(new) > _LONGEST_COMPARED:
        lines = [f"-{line}" for line in old] + [f"+{line}" for line in new]
    else:
        lines = list(unified_diff(old, new, n=2, lineterm=""))[3:]
    return ("    ..." if line[0] == "@" else f"{line[0]}   {line[1:]}" for line in lines)
