"""Which objects hold data: deleting one deletes more than a spec can bring back.

Kubernetes has a few such kinds, and operators add many. The common ones are listed here. The others
are known by their signs: a kind that is named like a store, or a spec that asks for storage.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from gitopsmith.base.patterns import lazy_pattern
from gitopsmith.base.trees import children, find
from gitopsmith.base.yaml.nodes import plain_list, text_of
from gitopsmith.kube.object import CRD, KubeObject

_BUILT_IN = ("PersistentVolumeClaim", "PersistentVolume", "Namespace", CRD, "VolumeSnapshot")
_OF_OPERATORS = {
    "acid.zalan.do": "postgresql",
    "ceph.rook.io": "CephCluster CephBlockPool CephFilesystem CephFilesystemSubVolumeGroup "
    "CephObjectStore CephObjectZone",
    "cassandra.datastax.com": "CassandraDatacenter",
    "clickhouse.altinity.com": "ClickHouseInstallation",
    "cluster.x-k8s.io": "Cluster",
    "crdb.cockroachlabs.com": "CrdbCluster",
    "elasticsearch.k8s.elastic.co": "Elasticsearch",
    "k8s.mariadb.com": "MariaDB",
    "k8ssandra.io": "K8ssandraCluster",
    "kafka.strimzi.io": "Kafka KafkaNodePool",
    "minio.min.io": "Tenant",
    "mongodbcommunity.mongodb.com": "MongoDBCommunity",
    "mysql.oracle.com": "InnoDBCluster",
    "opensearch.opster.io": "OpenSearchCluster",
    "pgv2.percona.com": "PerconaPGCluster",
    "postgres-operator.crunchydata.com": "PostgresCluster",
    "postgresql.cnpg.io": "Cluster",
    "project.openshift.io": "Project",
    "provisioning.cattle.io": "Cluster",
    "psmdb.percona.com": "PerconaServerMongoDB",
    "pxc.percona.com": "PerconaXtraDBCluster",
    "rabbitmq.com": "RabbitmqCluster Queue Vhost",
    "stackgres.io": "SGCluster",
}
_KNOWN = {(group, kind) for group, kinds in _OF_OPERATORS.items() for kind in kinds.split()}

# The end of the name of a kind such as KafkaTopic, ObjectBucketClaim or SQLInstance.
_STORE = "Database|Bucket|BucketClaim|Volume|File[Ss]ystem|Topic|(?:DB|SQL|RDS)(?:Instance|Cluster)"
_STORE_KIND = lazy_pattern(rf"\w*(?:{_STORE})")
_STORAGE_KEYS = (
    *("volumeClaimTemplate", "volumeClaimTemplates", "volumeClaimSpec", "dataVolumeClaimSpec"),
    *("dataVolumeTemplates", "pvcTemplate", "persistence", "storage", "storageSize"),
    *("allocatedStorage", "storageClass", "storageClassName"),
)
# Their kinds ask for scratch space, or only describe storage that something else makes.
_WITHOUT_DATA = ("argoproj.io", "tekton.dev", "kyverno.io", "fleet.cattle.io", "toolkit.fluxcd.io")


@dataclass(frozen=True)
class DataKinds:
    """A project's definition. It adds or excepts kinds as `KIND.GROUP`, or as `KIND` alone."""

    added: frozenset[str] = frozenset()
    excepted: frozenset[str] = frozenset()

    def may_hold(self, group: str, kind: str) -> bool:
        """Whether objects of this kind are worth a closer look."""
        if _is_listed(group, kind, self.excepted):
            return False
        is_built_in = kind in _BUILT_IN or kind == "StatefulSet"
        is_custom = "." in group and not group.endswith((".k8s.io", *_WITHOUT_DATA))
        return is_built_in or is_custom or _is_listed(group, kind, self.added)

    def stores_in(self, kube_object: KubeObject) -> list[str]:
        """The object's stores of data: the name of each claim template, or "" for the whole."""
        group, kind = kube_object.group, kube_object.kind
        if not self.may_hold(group, kind):
            return []
        if _is_listed(group, kind, self.added):
            return [""]
        if kind == "StatefulSet":
            templates = plain_list(find(kube_object.body, ("spec", "volumeClaimTemplates")))
            return [text_of(find(template, ("metadata", "name"))) for template in templates]
        return [""] if _holds_data(kube_object) else []

    def may_come_from(self, text: bytes) -> bool:
        """Whether a template or a manifest may give an object that holds data."""
        if self._sure_signs.search(text):
            return True
        return bool(_CUSTOM_API.search(text) and _SIGNS_OF_OPERATORS.search(text))

    @cached_property
    def _sure_signs(self) -> re.Pattern[bytes]:
        kinds = {*_BUILT_IN, *(name.partition(".")[0] for name in self.added)} - self.excepted
        any_kind = "|".join(sorted(kinds))
        return re.compile(f"{_KIND_KEY}({any_kind})\\b|volumeClaimTemplates".encode())


_KIND_KEY = r"""kind["']? *:[^\n,]*?\b"""  # a template may choose among several
_CUSTOM_API = lazy_pattern(
    rb"""apiVersion["']? *: *["']?([\w.-]+\.[\w-]+(?<!\.k8s\.io)/|\{\{)"""  # or a template's choice
)
_SIGNS_OF_OPERATORS = lazy_pattern(
    (
        f"{_KIND_KEY}({'|'.join(sorted(kind for _, kind in _KNOWN))}|{_STORE_KIND.pattern})\\b"
        f"""|\\b({"|".join(_STORAGE_KEYS)})["']? *:"""
    ).encode()
)


def _is_listed(group: str, kind: str, names: frozenset[str]) -> bool:
    return bool(names) and (kind in names or f"{kind}.{group}" in names)


def _holds_data(kube_object: KubeObject) -> bool:
    if kube_object.kind in _BUILT_IN:
        return True
    if kube_object.text("spec", "deletionPolicy") in ("Orphan", "Retain"):
        return False  # the operator leaves what it has made
    if (kube_object.group, kube_object.kind) in _KNOWN or _STORE_KIND.fullmatch(kube_object.kind):
        return True
    return _asks_for_storage(kube_object.body.get("spec"))


def _asks_for_storage(data: object) -> bool:
    for key, item in children(data).items():
        if key == "ephemeral" or find(item, ["enabled"]) is False:
            continue
        if key in _STORAGE_KEYS and item and not _is_only_a_section(key, item):
            return True
        if _asks_for_storage(item):
            return True
    return False


def _is_only_a_section(key: str, item: object) -> bool:
    """Whether `storage` holds further settings and no size. Those may name an emptyDir, or S3."""
    return key == "storage" and isinstance(item, dict) and "size" not in item
