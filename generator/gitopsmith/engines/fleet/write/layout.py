"""How a fleet.yaml is laid out: each short option, and each short customization, is one line."""

from gitopsmith.trees import Map
from gitopsmith.yaml.write import Compact, compact


def laid_out(fleet_yaml: Map, values_in_block: bool) -> Map:
    """A fleet.yaml, marked for the emitter.

    With `values_in_block`, each value has a line to itself, so that a diff shows just that one.
    """
    body = _opened(fleet_yaml, values_in_block)
    if "dependsOn" in body:
        body["dependsOn"] = [_opened(entry, False) for entry in body["dependsOn"]]
    if "targetCustomizations" in body:
        body["targetCustomizations"] = [
            _customization(item, values_in_block) for item in body["targetCustomizations"]
        ]
    return body


def _customization(options: Map, values_in_block: bool) -> Map:
    helm = options.get("helm", ())
    if values_in_block and "values" in helm:
        return _opened(options, values_in_block)
    if "valuesFrom" in helm:  # that takes a line by itself
        return {key: compact(option) for key, option in options.items()}
    return Compact(options)


def _opened(options: Map, values_in_block: bool) -> Map:
    """Options with a line for each key, and for each key of `helm`."""
    lines = {key: compact(option) for key, option in options.items()}
    if helm := options.get("helm"):
        lines["helm"] = {key: compact(option) for key, option in helm.items()}
        if values_in_block and "values" in helm:
            lines["helm"]["values"] = helm["values"]
    return lines
