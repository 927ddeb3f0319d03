"""How a fleet.yaml is laid out: each short option, and each short customization, is one line."""

from gitopsmith.base.trees import Map
from gitopsmith.base.yaml.write import Compact, compact

_MOST_IN_A_LINE = 3  # targets


def laid_out(fleet_yaml: Map, values_in_block: bool) -> Map:
    """A fleet.yaml, marked for the emitter.

    With `values_in_block`, each value has a line to itself, so that a diff shows just that one.
    """
    body = _opened(fleet_yaml, values_in_block)
    if "dependsOn" in body:
        body["dependsOn"] = [_lines(x) if type(x) is dict else x for x in body["dependsOn"]]
    if "targetCustomizations" in body:
        body["targetCustomizations"] = [
            _customization(item, values_in_block) for item in body["targetCustomizations"]
        ]
    if len(targets := fleet_yaml["overrideTargets"]) > _MOST_IN_A_LINE:
        body["overrideTargets"] = [x if "clusterName" in x else _lines(x) for x in targets]
    return body


def _customization(options: Map, values_in_block: bool) -> Map:
    helm = options.get("helm", ())
    if values_in_block and "values" in helm:
        return _opened(options, values_in_block)
    if "valuesFrom" in helm:  # that takes a line by itself
        return _lines(options)
    return Compact(options)


def _opened(options: Map, values_in_block: bool) -> Map:
    """Options with a line for each key, and for each key of `helm`."""
    lines = _lines(options)
    if helm := options.get("helm"):
        lines["helm"] = _lines(helm)
        if values_in_block and "values" in helm:
            lines["helm"]["values"] = helm["values"]
    return lines


def _lines(options: Map) -> Map:
    """A map with a line for each key."""
    return {key: x if type(x) is str else compact(x) for key, x in options.items()}
