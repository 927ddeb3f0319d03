"""The tags of a spec. They say how a layer merges, or that a value lies in a file."""

import re

import yaml

APPEND, MERGE, REPLACE, UNSET = "!append", "!merge", "!replace", "!unset"
FILE, TEMPLATE, INCLUDE = "!file", "!template", "!include"
OF_LAYERS = (APPEND, MERGE, REPLACE, UNSET)
OF_FILES = (FILE, TEMPLATE, INCLUDE)
TAGS = OF_LAYERS + OF_FILES

_BEFORE_BRACKET = re.compile(rf"{UNSET}(?=[,}}\]])")
SHORT_UNSET = "!~~~~"


def parsable(text: str) -> str:
    """Our parsers want a space in `{a: !unset}`. A shorter tag makes room, so no position moves."""
    if not _BEFORE_BRACKET.search(text):
        return text
    start = len(text) - len(text.removeprefix("\ufeff"))  # the parser does not count it
    spaced = _BEFORE_BRACKET.sub(f"{SHORT_UNSET} ", text)
    try:
        tokens = yaml.scan(spaced, yaml.CSafeLoader)
        marks = (each.start_mark for each in tokens if type(each) is yaml.TagToken)
        real = {start + mark.index for mark in marks if mark}
    except yaml.YAMLError:
        return spaced  # the parser will say what else is wrong
    return _BEFORE_BRACKET.sub(lambda x: f"{SHORT_UNSET} " if x.start() in real else x[0], text)


def help_for(tag: str, allowed: tuple[str, ...]) -> str:
    """For a tag that a file cannot have."""
    from difflib import get_close_matches

    if allowed and tag in OF_LAYERS:
        return "it works in `shared`, values, values files and settings, which have layers"
    if match := get_close_matches(tag[:20].lower(), allowed, n=1):
        return f"did you mean {match[0]}?"
    return "if this is text that starts with !, put it in quotes"
