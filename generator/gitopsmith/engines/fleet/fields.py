"""The fields of fleet.yaml and of a GitRepo's spec."""

from gitopsmith.base.yaml.nodes import Trail
from gitopsmith.base.yaml.read import Node
from gitopsmith.engines.scanning import shapes
from gitopsmith.engines.scanning.shapes import ANY_KEY, TEXT_MAP, FieldShape, LooseText, keys


def _target(text: type) -> dict[str, FieldShape]:
    selectors = keys(shapes.selector(text), "clusterSelector clusterGroupSelector")
    return keys(text, "name clusterName clusterGroup") | selectors


_DRIFT = keys(bool, "enabled force keepFailHistory")
_HELM = {
    **keys(str, "chart repo version releaseName"),
    **keys(int, "timeoutSeconds maxHistory"),
    **keys(bool, "force atomic takeOwnership waitForJobs skipSchemaValidation"),
    **keys(bool, "disablePreProcess disableDNS disableDependencyUpdate"),
    "values": dict,
    "valuesFiles": [str],
    "valuesFrom": [keys(keys(str, "name namespace key"), "configMapKeyRef secretKeyRef")],
    "templateValues": TEXT_MAP,
}
_COMPARE_PATCH = {
    **keys(str, "apiVersion kind name namespace"),
    "jsonPointers": [str],
    "operations": [keys(str, "op path value")],
}
OPTIONS = {
    **keys(str, "defaultNamespace namespace serviceAccount"),
    **keys(bool, "createNamespace keepResources deleteNamespace deleteCRDResources"),
    **keys(TEXT_MAP, "namespaceLabels namespaceAnnotations"),
    "helm": _HELM,
    "kustomize": {"dir": str},
    "yaml": {"overlays": [str]},
    "diff": {"comparePatches": [_COMPARE_PATCH]},
    "ignore": {"conditions": [TEXT_MAP]},
    "correctDrift": _DRIFT,
    "downstreamResources": [keys(str, "kind name")],
    "forceSyncGeneration": int,
}
_CUSTOMIZATION = {
    **OPTIONS,
    **_target(LooseText),
    **keys({ANY_KEY: LooseText}, "namespaceLabels namespaceAnnotations"),
    "doNotDeploy": bool,
}
FLEET_YAML = {
    **OPTIONS,
    **keys(str, "name targetCustomizationMode"),
    **keys(TEXT_MAP, "labels annotations"),
    "paused": bool,
    "dependsOn": [{"name": str, "selector": shapes.selector(str), "acceptedStates": [str]}],
    "targetCustomizations": [_CUSTOMIZATION],
    "targets": [OPTIONS | _target(str) | {"doNotDeploy": bool}],
    "overrideTargets": [_target(LooseText)],
    "imageScans": [dict],
    "rolloutStrategy": {
        **keys(object, "maxUnavailable maxUnavailablePartitions autoPartitionSize"),
        **keys(int, "autoPartitionThreshold maxNew"),
        "partitions": [_target(str) | {"maxUnavailable": object}],
    },
}
GITREPO_SPEC = {
    **keys(str, "repo branch revision targetNamespace serviceAccount caBundle"),
    **keys(str, "clientSecretName helmSecretName helmSecretNameForPaths helmRepoURLRegex"),
    **keys(str, "ociRegistrySecret webhookSecret pollingInterval imageScanInterval"),
    **keys(bool, "paused keepResources deleteNamespace disablePolling insecureSkipTLSVerify"),
    "paths": [str],
    "bundles": [keys(str, "base options")],
    "targets": [_target(str)],
    "correctDrift": _DRIFT,
    "forceSyncGeneration": int,
    "imageScanCommit": dict,
}


class FleetDecoder(shapes.Decoder):
    refused = "Fleet refuses the file"
    dropped = "Fleet ignores {}"

    def _stray(self, key: Node, shape: dict[str, FieldShape], trail: Trail) -> None:
        if key.text == "targetNamespace" and "defaultNamespace" in shape:
            message = f"{self.dropped.format(key.text)}: the key is a GitRepo's"
            help = "write defaultNamespace, or namespace to force it on every object"
            self.note(shapes.UNKNOWN_KEY, key, message, help)
        else:
            super()._stray(key, shape, trail)
