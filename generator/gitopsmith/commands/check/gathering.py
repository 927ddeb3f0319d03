"""Join hits into findings, which name their clusters as briefly as is true."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gitopsmith.analysis.reach import Reach, simplified
from gitopsmith.base.groups import grouped
from gitopsmith.commands.check.sites import Hit
from gitopsmith.problems.problem import some
from gitopsmith.problems.rule import Finding
from gitopsmith.problems.secrecy.finder import Finder
from gitopsmith.problems.secrecy.text import hide
from gitopsmith.spec.model import Cluster
from gitopsmith.spec.variants import in_order


def gathered(hits: list[Hit], asked: Mapping[Cluster, Reach]) -> Iterator[Finding]:
    """Each finding once, with all its clusters. The instances of a definition count as one.

    `asked` has the clusters that the run is about, for each entry in the order of the spec.
    """
    # The help may differ between variants or engines, and the finding is still one.
    help_may_differ = any(entry.label_groups or entry.project.installation for entry in asked)

    def key_of(hit: Hit) -> tuple[Finding, str]:
        finding = replace(hit.finding, help="") if help_may_differ else hit.finding
        return finding, hit.deployment.service.definition

    finder = Finder()
    for (_, definition), its_hits in grouped((key_of(hit), hit) for hit in hits).items():
        finding = its_hits[0].finding
        services = {hit.deployment.service.name for hit in its_hits}
        service = services.pop() if len(services) == 1 else definition
        names, remarks = _clusters_in_words(its_hits, asked)
        message = hide(finding.message, finder.secrets(its_hits[0].deployment.values, ""))
        help = "; ".join(filter(None, [*remarks, finding.help]))
        yield replace(finding, message=message, help=help).reaching(service, names)


def _clusters_in_words(
    hits: list[Hit], asked: Mapping[Cluster, Reach]
) -> tuple[list[str], list[str]]:
    """The fewest names of entries and variants for some hits, and what those names leave out."""
    by_entry = grouped((reach.entry, reach) for hit in hits for reach in hit.clusters)
    names: list[str] = []
    remarks = []
    for entry in filter(by_entry.__contains__, asked):
        reaches = simplified(by_entry[entry])
        names += (variant.name for variant in in_order(entry, {one.variant for one in reaches}))
        remarks.append(_spared(reaches, asked[entry]))
    return names, remarks


def _spared(reaches: list[Reach], asked: Reach) -> str:
    """A remark on the groups that a finding's clusters are not in, since no name can say that."""
    first, *others = (reach.groups(is_inside=False) for reach in reaches)
    spared = set(first).intersection(*others).difference(asked.groups(is_inside=False))
    if names := some(name for name in first if name in spared):
        return f"on {asked.entry.name}, this is about the clusters outside {names}"
    return ""
