"""States for a terminal and as data."""

from collections import Counter, defaultdict

from gitopsmith.analysis.matrix import table
from gitopsmith.analysis.words import ClusterNames
from gitopsmith.base.trees import Json
from gitopsmith.engines.observing import STATES, State, StatusRow
from gitopsmith.problems.problem import printable, some
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.spec.model import Spec


def as_data(rows: list[StatusRow]) -> list[dict[str, Json]]:
    found: list[dict[str, Json]] = []
    for cluster, service, (state, message), target in rows:
        data = {
            "cluster": cluster,
            "service": service,
            "state": state,
            "message": message and hide(message),
        }
        found.append({**data, "target": target} if target else {**data})
    return found


def as_text(rows: list[StatusRow], spec: Spec, commit: str, width: int) -> list[str]:
    states: dict[str, dict[str, list[State]]] = defaultdict(lambda: defaultdict(list))
    for each in rows:
        states[each.cluster][each.service].append(each.verdict.state)
    cells = {cluster: {k: _cell(x) for k, x in here.items()} for cluster, here in states.items()}
    present = {each.service: None for each in rows}
    services = [name for name in dict.fromkeys([*spec.services, *present]) if name in present]
    lines = table(spec, services, cells, width, "STATE")
    if messages := _messages(rows, spec):
        lines += ["", *messages]
    return [*lines, "", f"Against {commit[:8]}: {tally(rows)}."]


def tally(rows: list[StatusRow]) -> str:
    counts = Counter(each.verdict.state for each in rows)
    return ", ".join(f"{counts[state]:,} {state}" for state in reversed(STATES) if counts[state])


def _cell(states: list[State]) -> str:
    """A selector has a state on each of its clusters, and the gravest is shown."""
    state = min(states, key=STATES.index)
    return f"{state} {states.count(state)}/{len(states)}" if len(states) > 1 else state


def _messages(rows: list[StatusRow], spec: Spec) -> list[str]:
    """Each once, with all that it is said of."""
    reach: dict[tuple[State, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for cluster, service, verdict, target in rows:
        if verdict.state != "ready":
            reach[verdict][service].append(target or cluster)
    names = ClusterNames(spec, 6)
    lines: list[str] = []
    for state, message in sorted(reach, key=lambda verdict: STATES.index(verdict[0])):
        by_clusters = defaultdict(list)
        for service, clusters in reach[state, message].items():
            by_clusters[names(clusters)].append(service)
        lines += (f"{state}: {some(own, 6)} on {where}" for where, own in by_clusters.items())
        lines += (f"  {line}" for line in hide(message).splitlines())
    return list(map(printable, lines))
