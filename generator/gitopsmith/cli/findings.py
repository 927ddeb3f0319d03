"""What `lint` and `check` share on the command line."""

from collections.abc import Iterable

import click

from gitopsmith.problems.problem import suggest

ignore_option = click.option(
    "--ignore", multiple=True, metavar="RULE", help="Switch a rule off. May be repeated."
)


def ignored_rules(given: Iterable[str], rules: Iterable[str]) -> list[str]:
    ignored, known = [name.strip() for names in given for name in names.split(",")], list(rules)
    for name in ignored:
        if name not in known:
            message = f"no rule is named {name!r}: {suggest(name, dict.fromkeys(known))}"
            raise click.BadParameter(message, param_hint="--ignore")
    return ignored
