"""Fleet's `${ }`: live values as actions, literal text kept from it, and missing labels."""

from typing import NamedTuple

from gitopsmith.base.trees import Map, add_to, rebuilt
from gitopsmith.engines.addresses import may_be_lacking, missing_name, selected_labels
from gitopsmith.engines.fleet.behaviour import is_hidden
from gitopsmith.engines.gotext import go_string
from gitopsmith.engines.object_chart import FLEET_LABEL_PREFIX
from gitopsmith.engines.parts import Install
from gitopsmith.resolve.template import UNFIT_FOR_JSON
from gitopsmith.resolve.value import Live, LiveField, Value, live_fields_in
from gitopsmith.spec.mistakes import Mistakes
from gitopsmith.spec.names import LABEL_KEY

VALUE_OPTIONS = {"values", "valuesFiles", "valuesFrom"}


def templated(values: Map) -> Map:
    """Values that come out of Fleet's templating as they are, with their live fields filled in."""
    actions: Map = rebuilt(values, _action, keys=True)
    return actions


def _action(data: object) -> object:
    """The action for a live value or for a text with `${`. Other data stays as it is."""
    if not isinstance(data, Live) and not (isinstance(data, str) and "${" in data):
        return data
    parts = data.parts if isinstance(data, Live) else [data]
    odd = dict.fromkeys(UNFIT_FOR_JSON.findall(data))
    escapes = (f' | replace {_literal(char)} "\\\\u{ord(char):04x}"' for char in odd)
    return f"${{ print {' '.join(map(_operand, parts))} | toJson{''.join(escapes)} }}"


def _literal(text: str) -> str:
    # Fleet writes the values as YAML before it templates them. With no space and no indicator
    # in an action's strings, that writer neither quotes the action nor folds it in a string.
    return go_string(text, "A-Za-z0-9_./:@=,+-")


def _operand(part: str | LiveField) -> str:
    if isinstance(part, str):
        return _literal(part)
    if part.field == "name":
        return ".ClusterName"
    default = _literal(part.default or "")  # without one, a cluster that lacks the key is stopped
    return f"(dig {_literal(part.key)} {default} .Cluster{part.field.title()})"


def check_live_values(install: Install, values: Value, mistakes: Mistakes) -> None:
    """Refuse the live values that Fleet would get wrong without failing."""
    on = install.deployment.on
    lacking = may_be_lacking(install)
    for live, leaf in live_fields_in(values):
        noun = live.field.removesuffix("s")
        if is_hidden(live.field, live.key):
            message = f"Fleet hides the {noun} {live.key} from templates"
            help = "copy it to a key of your own on each cluster, and read that"
        elif live in lacking and live.field == "annotations":
            message = f"Fleet would deploy empty text on a cluster without the {noun} {live.key}"
            help = 'add `| default("…")` to the reference, or read a label instead'
        elif live in lacking and not LABEL_KEY.accepts(live.key):
            # In a selector, such a key would stop the bundle on all clusters.
            message = f"no cluster can have the label {live.key}"
            help = LABEL_KEY.rule
        else:
            continue
        mistakes.refuse("live-value", message, leaf.place, help, **on)


def may_have_no_labels(install: Install) -> bool:
    """Whether an install may reach a cluster without a label, where Fleet runs no template."""
    cluster = install.deployment.cluster
    known = selected_labels(cluster)
    if cluster.target and cluster.project.target_label:
        known = {cluster.project.target_label}
    if any(not is_hidden("labels", key) for key in known):
        return False
    # A cluster that lacks a required label is stopped.
    return not any(live.field == "labels" for live in may_be_lacking(install))


def refuse_unlabelled(install: Install, values: Value, mistakes: Mistakes) -> None:
    """Refuse live values that would arrive as `${ }` on a cluster with no labels."""
    entry = install.deployment.cluster
    if entry.target:
        message = f"Fleet would deploy its template as text if {entry.entry.name} had no labels"
        place = next(leaf for _, leaf in live_fields_in(values)).place
        comment_at = entry.key.place
        help = "write << cluster.target >> or a shared value, or read a label without a default too"
    else:
        message = "this can match a cluster with no labels, where Fleet fills in no live value"
        place = comment_at = (entry.node.get("selector") or entry.key).place
        help = "require a label, with matchLabels or Exists"
    on = install.deployment.on
    mistakes.refuse_unless_allowed("unlabelled-clusters", message, place, help, comment_at, **on)


class LabelDefaults(NamedTuple):
    """What a named cluster gets if it lacks all the labels `keys`: the `file` with their defaults.

    That needs no template. And a cluster with one of the labels has a label, so templates run.
    """

    keys: list[str]
    file: str

    def added_to(self, customization: Map) -> Map:
        """The customization for that case, to stand before the entry's own."""
        helm = add_to(customization.get("helm", {}), {"valuesFiles": [self.file]})
        return _where_lacking(self.keys, customization, "_label-defaults", helm)


def with_defaults(live_values: Map, values: Value) -> Map | None:
    """The live ones of some values, as they are on a cluster with no labels.

    None if that takes a template: for a name, an annotation, or text that must be escaped.
    """
    fields = (live for live, _ in live_fields_in(values))
    if not all(live.field == "labels" and LABEL_KEY.accepts(live.key) for live in fields):
        return None
    texts: list[str] = []

    def filled(data: object) -> object:
        if isinstance(data, Live):
            parts = (part if isinstance(part, str) else part.default for part in data.parts)
            data = "".join(filter(None, parts))
        if isinstance(data, str):
            texts.append(data)
        return data

    defaults: Map = rebuilt(live_values, filled, keys=True)
    for text in texts:
        if "${" in text or text.startswith(FLEET_LABEL_PREFIX) or UNFIT_FOR_JSON.search(text):
            return None
    return defaults


def stops_for_missing_labels(install: Install, customization: Map) -> list[Map]:
    """A customization for each label that a cluster may lack, to stand before the entry's own.

    Each reads a ConfigMap that does not exist, so the agent fails before it runs Helm. The other
    options stay the entry's: with another release name or namespace, Fleet would uninstall.
    """
    customizations = []
    for live in may_be_lacking(install):
        if live.field != "labels":
            continue  # no selector can ask for an annotation, so that is refused
        name = missing_name(live)
        entry_helm = customization.get("helm", {})
        helm = {key: option for key, option in entry_helm.items() if key not in VALUE_OPTIONS}
        # Without the entry's own values, what is left of the others may be no valid template.
        helm["disablePreProcess"] = True
        helm["valuesFrom"] = [{"configMapKeyRef": {"name": name, "key": name}}]
        customizations.append(_where_lacking([live.key], customization, f".{name}", helm))
    return customizations


def _where_lacking(labels: list[str], customization: Map, suffix: str, helm: Map) -> Map:
    """A customization with other `helm` options, for its clusters that lack all of some labels."""
    are_absent = {"matchExpressions": [{"key": key, "operator": "DoesNotExist"} for key in labels]}
    return customization | {
        "name": customization["name"] + suffix,
        "clusterSelector": add_to(customization.get("clusterSelector", {}), are_absent),
        "helm": helm,
    }
