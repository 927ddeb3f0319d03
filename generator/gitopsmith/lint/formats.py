"""Findings for people, for scripts, and for code scanning."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from gitopsmith.engines.scanning.rules import Finding
from gitopsmith.errors import Problem, plural
from gitopsmith.secrecy.files import hidden_message
from gitopsmith.trees import Json, Map


def as_problem(finding: Finding) -> Problem:
    """A finding prints like every other error."""
    message = f"{finding.message} [{finding.rule.name}]"
    return Problem(message, finding.place, finding.mend, finding.rule.severity)


def tally(findings: Sequence[Finding]) -> str:
    severities = [finding.rule.severity for finding in findings]
    counts = {word: severities.count(word) for word in ("error", "warning") if word in severities}
    spelt = (f"{count} {plural(word, count)}" for word, count in counts.items())
    return " and ".join(spelt) or "No findings"


def as_json(findings: Sequence[Finding]) -> list[dict[str, Json]]:
    return [
        {
            "rule": each.rule.name,
            "severity": each.rule.severity,
            "file": each.place.file.name,
            "line": each.place.line or 1,
            "message": hidden_message(each.message, each.place),
            "help": hidden_message(each.mend, each.place),
        }
        for each in findings
    ]


def as_sarif(findings: Sequence[Finding], folder: Path | None = None) -> Map:
    """`folder` is the one that was linted. Code scanning wants paths from its repo's root."""
    from importlib.metadata import version

    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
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
    text = finding.message + (f"\nhelp: {finding.mend}" if finding.mend else "")
    return {
        "ruleId": finding.rule.name,
        "level": finding.rule.severity,
        "message": {"text": hidden_message(text, place)},
        "locations": [{"physicalLocation": location}],
    }
