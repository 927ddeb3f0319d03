"""The tags of a spec. They say how a layer merges, or that a value lies in a file."""

import re

import yaml

APPEND, MERGE, REPLACE, UNSET = "!append", "!merge", "!replace", "!unset"
FILE, TEMPLATE, INCLUDE = "!file", "!template", "!include"
OF_LAYERS = (APPEND, MERGE, REPLACE, UNSET)
OF_FILES = (FILE, TEMPLATE, INCLUDE)
TAGS = OF_LAYERS + OF_FILES

_BEFORE_BRACKET = re.compile(rf"{UNSET}(?=[,}}\]])")
SHORT_UNSET = "!~~~~"  # one character shorter, which makes room for a space


def parsable(text: str) -> str:
    """The text with the space that our parsers want in `{a: !unset}`, and no position moved."""
    if not _BEFORE_BRACKET.search(text):
        return text
    # The parser does not count a byte order mark, which the text of an edit keeps.
    start = len(text) - len(text.removeprefix("\ufeff"))
    spaced = _BEFORE_BRACKET.sub(f"{SHORT_UNSET} ", text)
    try:
        tokens = yaml.scan(spaced, yaml.CSafeLoader)
        marks = (token.start_mark for token in tokens if type(token) is yaml.TagToken)
        real = {start + mark.index for mark in marks if mark}
    except yaml.YAMLError:
        return spaced  # the parser will say what else is wrong
    return _BEFORE_BRACKET.sub(lambda at: f"{SHORT_UNSET} " if at.start() in real else at[0], text)


def help_for(tag: str, allowed: tuple[str, ...]) -> str:
    """The help for a tag that a file cannot have."""
    from difflib import get_close_matches

    if allowed and tag in OF_LAYERS:
        return "it works in `shared`, values, values files and settings, which have layers"
    if match := get_close_matches(tag[:20].lower(), allowed, n=1):
        return f"did you mean {match[0]}?"
    return "if this is text that starts with !, put it in quotes"
