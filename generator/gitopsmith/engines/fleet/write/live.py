"""Fleet's `${ }`: live values as actions, and literal text kept from it."""

from gitopsmith.engines.fleet import is_hidden
from gitopsmith.engines.gotext import go_string
from gitopsmith.engines.parts import Install
from gitopsmith.errors import Problems
from gitopsmith.resolve.template import UNFIT_FOR_JSON
from gitopsmith.resolve.value import Live, LiveField, Value, live_fields_in
from gitopsmith.trees import rebuilt


def templated(values: object) -> object:
    """Values that come out of Fleet's templating as they are, with their live fields filled in."""
    return rebuilt(values, _action, keys=True)


def _action(data: object) -> object:
    if not isinstance(data, Live) and not (isinstance(data, str) and "${" in data):
        return data
    parts = data.parts if isinstance(data, Live) else [data]
    odd = dict.fromkeys(UNFIT_FOR_JSON.findall(data))
    mends = (f' | replace {_literal(char)} "\\\\u{ord(char):04x}"' for char in odd)
    return f"${{ print {' '.join(map(_operand, parts))} | toJson{''.join(mends)} }}"


def _literal(text: str) -> str:
    # Fleet writes the values as YAML before it templates them. With no space and no indicator
    # in an action's strings, that writer neither quotes the action nor folds it in a string.
    return go_string(text, "A-Za-z0-9_./:@=,+-")


def _operand(part: str | LiveField) -> str:
    if isinstance(part, str):
        return _literal(part)
    if part.field == "name":
        return ".ClusterName"
    return f"(dig {_literal(part.key)} {_literal(part.default)} .Cluster{part.field.title()})"


def check_reach(install: Install, values: Value, problems: Problems) -> None:
    """Warn where Fleet would not fill in a live value."""
    cluster, on = install.deployment.cluster, install.deployment.on
    selector = cluster.selector or {}
    operators = {term["operator"] for term in selector.get("matchExpressions", ())}
    if not selector.get("matchLabels") and not operators & {"In", "Exists"}:
        message = "this can match a cluster with no labels, where Fleet fills in no live value"
        help = "require a label, with matchLabels or Exists"
        problems.warn(message, (cluster.node.get("selector") or cluster.key).place, help, **on)
    for live, leaf in live_fields_in(values):
        if is_hidden(live.field, live.key):
            message = f"Fleet hides {live.key} from templates, so this value is always its default"
            problems.warn(message, leaf.place, "copy it to a key of your own", **on)
