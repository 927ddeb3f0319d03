"""An estate to look at, even if its spec holds a secret that `generate` refuses."""

from pathlib import Path

from gitopsmith import pipeline
from gitopsmith.problems.problem import Problems, SecretText
from gitopsmith.resolve.estate import Estate
from gitopsmith.system.source import Memory, WorkTree


def resolve_concealed(spec: Path, problems: Problems, engine: str | None = None) -> Estate:
    """The estate with `(hidden)` in place of each refused secret, which is now only a warning.

    The secrets are taken out of the files' text, so no reference, filter or chart can pass one on.
    """
    source = WorkTree(spec.parent)
    problems.tolerate_secrets()
    estate = pipeline.resolve(source, spec.name, problems, engine)
    secrets = [problem.secret for problem in problems if problem.secret]
    if not secrets:
        return estate
    repeated = Problems()
    repeated.tolerate_secrets()
    return pipeline.resolve(Memory(_files_without(secrets), source), spec.name, repeated, engine)


def _files_without(secrets: list[SecretText]) -> dict[str, bytes]:
    # Imported late, since most specs have no secret.
    from gitopsmith.problems.secrecy.text import HIDDEN, joined, replaced

    def same_lines(secret: str) -> str:
        return HIDDEN + "\n" * secret.count("\n")  # `explain` gives line numbers, so they must stay

    by_name: dict[str, SecretText] = {}
    for file, spans in secrets:
        by_name.setdefault(file.name, SecretText(file, [])).spans.extend(spans)
    return {
        name: replaced(file.text, joined(spans), same_lines).encode()
        for name, (file, spans) in by_name.items()
    }
