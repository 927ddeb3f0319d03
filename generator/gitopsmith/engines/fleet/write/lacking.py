"""The customizations that stop a bundle on a cluster that lacks a label for a live value."""

from gitopsmith.base.trees import Map, add_to
from gitopsmith.engines.live import may_be_lacking, missing_name
from gitopsmith.engines.parts import Install

VALUE_OPTIONS = ("values", "valuesFiles", "valuesFrom")


def stoppers(install: Install, customization: Map) -> list[Map]:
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
