"""Findings for people, for scripts, and for code scanning. `own` names a spec's own rules."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from gitopsmith.base.trees import Json, Map
from gitopsmith.problems.manual import of_rule
from gitopsmith.problems.markdown import COMMENT_SIZE, code, fenced_text
from gitopsmith.problems.problem import Problem, plural, some
from gitopsmith.problems.rule import Finding
from gitopsmith.problems.secrecy.files import hidden_message

_MANY = 20


def as_problem(finding: Finding) -> Problem:
    """A finding as it is printed: like every other error, with its rule after the message."""
    message = f"{hidden_message(finding.message, finding.place)} [{finding.rule.name}]"
    return replace(finding, message=message)


def manual_line(finding: Finding, own: Collection[str] = ()) -> str:
    return f"manual: {of_rule(finding.rule.name, own)}"


def tally(findings: Sequence[Finding]) -> str:
    severities = [finding.rule.severity for finding in findings]
    counts = {word: severities.count(word) for word in ("error", "warning") if word in severities}
    spelt = (f"{count} {plural(word, count)}" for word, count in counts.items())
    return " and ".join(spelt) or "No findings"


def drowning_out(findings: Sequence[Finding]) -> str:
    """A note, if one rule's warnings are so many that the other findings are hard to see."""
    warnings = Counter(each.rule.name for each in findings if each.rule.severity == "warning")
    for rule, count in warnings.most_common(1):
        if _MANY <= count < len(findings):
            return f"{count} of these are {rule}; to see the rest alone, add --ignore {rule}"
    return ""


def as_json(findings: Sequence[Finding], own: Collection[str] = ()) -> list[dict[str, Json]]:
    return [
        {
            "rule": each.rule.name,
            "severity": each.rule.severity,
            "file": each.place.file.name,
            "line": each.place.line or 1,
            "message": hidden_message(each.message, each.place),
            "help": hidden_message(each.help, each.place),
            "manual": of_rule(each.rule.name, own),
        }
        for each in findings
    ]


def as_json_with_reach(findings: Sequence[Finding], own: Collection[str]) -> list[dict[str, Json]]:
    return [
        entry | {"service": each.service or None, "clusters": list(each.clusters)}
        for entry, each in zip(as_json(findings, own), findings, strict=True)
    ]


def as_markdown(
    findings: Sequence[Finding],
    title: str,
    summary: str,
    notes: list[str],
    own: Collection[str] = (),
) -> str:
    """Errors come first, so that what the size limit cuts off is the least of it."""
    blocks = [f"### {title}", summary]
    if notes:
        blocks += ["> [!NOTE]\n> This was not seen in full:", fenced_text(*notes)]
    ranked = sorted(findings, key=lambda each: each.rule.severity != "error")
    room = COMMENT_SIZE // 2  # a diff follows
    for shown, finding in enumerate(ranked):
        block = _paragraph(finding, own)
        if (room := room - len(block.encode())) < 0:
            blocks.append(f"**Left out for size: {len(ranked) - shown:,} more.** Run `{title}`.")
            break
        blocks.append(block)
    return "\n\n".join(blocks)


def _paragraph(finding: Finding, own: Collection[str]) -> str:
    place = finding.place
    heading = f"**{finding.rule.severity}** {code(finding.rule.name)}"
    heading += f" at {code(f'{place.file.name}:{place.line or 1}')}"
    if finding.service:
        heading += f", in {code(finding.service)}"
    if finding.clusters:
        heading += f" on {code(some(finding.clusters, 20))}"
    texts = [finding.message, f"help: {finding.help}"] if finding.help else [finding.message]
    texts = [hidden_message(text, place) for text in texts]
    return f"{heading}\n\n{fenced_text(*texts, manual_line(finding, own))}"


def as_sarif(
    findings: Sequence[Finding], folder: Path | None = None, own: Collection[str] = ()
) -> Map:
    """`folder` is the one that was linted. Code scanning wants paths from its repo's root."""
    from importlib.metadata import version

    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "help": {"text": f"See {of_rule(rule.name, own)} in the manual of gitopsmith."},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in {each.rule.name: each.rule for each in findings}.values()
    ]
    driver = {"name": "gitopsmith", "version": version("gitopsmith"), "rules": rules}
    run = {"tool": {"driver": driver}, "results": [_result(each, folder) for each in findings]}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}


def _from_repo_root(name: str, folder: Path | None) -> str:
    """Without running git, which a container in CI may lack."""
    if folder is None or not (folder / name).exists():
        return name  # an export of clusters lies elsewhere
    folder = folder.resolve()
    tops = (each for each in (folder, *folder.parents) if (each / ".git").exists())
    return (folder.relative_to(next(tops, folder)) / name).as_posix()


def _result(finding: Finding, folder: Path | None) -> Map:
    place = finding.place
    location = {
        "artifactLocation": {"uri": quote(_from_repo_root(place.file.name, folder))},
        "region": {"startLine": place.line or 1, "startColumn": place.column},
    }
    text = finding.message
    if finding.clusters:
        text += f"\nin {finding.service or 'the spec'}, on {some(finding.clusters, 20)}"
    if finding.help:
        text += f"\nhelp: {finding.help}"
    return {
        "ruleId": finding.rule.name,
        "level": finding.rule.severity,
        "message": {"text": hidden_message(text, place)},
        "locations": [{"physicalLocation": location}],
    }
