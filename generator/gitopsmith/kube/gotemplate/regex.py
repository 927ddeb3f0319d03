"""Go's regular expressions, where Python's agree with them and cannot backtrack for long."""

import math
import re

from gitopsmith.kube.gotemplate.values import Unsupported, fit

_MOST_ATTEMPTS = 20_000_000
_ATOM = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?(?::|P<\w+>)|.", re.DOTALL)
_DIALECTS_DIFFER = re.compile(r"\[\[|\[:|\\[0-9Z]|\(\?(?!:|P<)|\{,|[*+?}]\+|--|&&|\|\||~~")


def _compile(pattern: str, text: str) -> re.Pattern[str]:
    atoms = _ATOM.findall(pattern)
    shape = "".join(atom[0] if atom[0] in "()|*+?{" else "x" for atom in atoms)
    repeats, choices = sum(map(shape.count, "*+{")), sum(map(shape.count, "?|"))
    if _DIALECTS_DIFFER.search(pattern) or len(pattern) > 500:
        raise Unsupported(f"the regular expression {pattern[:80]} is not supported")
    attempts = math.comb(len(text) + repeats + 1, repeats + 1) * 2**choices
    if re.search(r"[|*+?{].*\)[*+{]", shape) or attempts > _MOST_ATTEMPTS:
        raise Unsupported(f"the regular expression {pattern} could take too long")
    try:
        return re.compile("".join(r"\Z" if atom == "$" else atom for atom in atoms), re.ASCII)
    except (re.error, OverflowError):
        raise Unsupported(f"the regular expression {pattern} is not supported") from None


def search(pattern: str, text: str) -> re.Match[str] | None:
    return _compile(pattern, text).search(text)


def replace(pattern: str, text: str, new: str, literal: bool = False) -> str:
    compiled = _compile(pattern, text)
    end = -1
    fit((len(text) + 1) * (len(new) + new.count("$")))

    def expand(match: re.Match[str]) -> str:
        nonlocal end
        follows = match.end() == end
        end = match.end()
        if follows:  # Go skips an empty match right after another match
            return ""
        if literal:
            return new
        groups = {str(number): match[number] for number in range(compiled.groups + 1)}
        groups |= match.groupdict() | {"$": "$"}
        reference = r"\$(?:(\$|\w+)|\{(\w+)\})"
        return re.sub(reference, lambda at: groups.get(at[1] or at[2]) or "", new)

    return compiled.sub(expand, text)
