"""What is known of Kubernetes' kinds without a cluster to ask."""

from gitopsmith.kube.object import CLUSTER_SCOPED

_BY_GROUP = {
    "": """Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node
        PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController
        ResourceQuota Secret Service ServiceAccount""",
    "apps": "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
    "autoscaling": "HorizontalPodAutoscaler",
    "batch": "CronJob Job",
    "networking.k8s.io": "Ingress IngressClass NetworkPolicy",
    "policy": "PodDisruptionBudget",
    "rbac.authorization.k8s.io": "ClusterRole ClusterRoleBinding Role RoleBinding",
}
GROUP_OF = {kind: group for group, kinds in _BY_GROUP.items() for kind in kinds.split()}
_OF_ARGO_CD = ("Application", "ApplicationSet", "AppProject")


def is_namespaced(group: str, kind: str) -> bool | None:
    """None where only the kind's definition would tell."""
    if GROUP_OF.get(kind, group) != group:
        return None  # such as Longhorn's Node
    if CLUSTER_SCOPED.fullmatch(kind):
        return False
    return True if kind in GROUP_OF or (group == "argoproj.io" and kind in _OF_ARGO_CD) else None
