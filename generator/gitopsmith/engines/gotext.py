"""Literal text inside Go templates: Helm's and Argo CD's `{{ }}`, and Fleet's `${ }`."""

import re


def escape_braces(text: str) -> str:
    """Text that a `{{ }}` template gives back as it is."""
    return text.replace("{{", '{{"{{"}}')


def go_string(text: str, plain: str = r" !#-\[\]-~") -> str:
    """A Go string literal, in which only the characters of the class `plain` are not escaped."""

    def escape(character: re.Match[str]) -> str:
        return "".join(f"\\x{byte:02x}" for byte in character[0].encode())

    return f'"{re.sub(f"[^{plain}]", escape, text)}"'
