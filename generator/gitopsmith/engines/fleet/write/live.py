"""Fleet's `${ }`: live values as actions, literal text kept from it, and missing labels."""

from gitopsmith.base.trees import Map, add_to, rebuilt
from gitopsmith.engines.addresses import may_be_lacking, missing_name, selected_labels
from gitopsmith.engines.fleet.behaviour import is_hidden
from gitopsmith.engines.gotext import go_string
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

    entry = install.deployment.cluster
    has_visible_label = any(not is_hidden("labels", key) for key in selected_labels(entry))
    if not has_visible_label and not any(live.field == "labels" for live in lacking):
        message = "this can match a cluster with no labels, where Fleet fills in no live value"
        place = (entry.node.get("selector") or entry.key).place
        help = "require a label, with matchLabels or Exists"
        mistakes.refuse_unless_allowed("unlabelled-clusters", message, place, help, None, **on)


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
        is_absent = {"matchExpressions": [{"key": live.key, "operator": "DoesNotExist"}]}
        entry_helm = customization.get("helm", {})
        helm = {key: option for key, option in entry_helm.items() if key not in VALUE_OPTIONS}
        # Without the entry's own values, what is left of the others may be no valid template.
        helm["disablePreProcess"] = True
        helm["valuesFrom"] = [{"configMapKeyRef": {"name": name, "key": name}}]
        changes = {
            "name": f"{customization['name']}.{name}",
            "clusterSelector": add_to(customization["clusterSelector"], is_absent),
            "helm": helm,
        }
        customizations.append(customization | changes)
    return customizations
