"""Which objects hold data."""

import pytest
import yaml

from gitopsmith.kube.data import DataKinds
from gitopsmith.kube.object import KubeObject

HOLD_DATA = [
    "v1 PersistentVolumeClaim {}",
    "v1 Namespace {}",
    "snapshot.storage.k8s.io/v1 VolumeSnapshot {}",
    "apps/v1 StatefulSet {volumeClaimTemplates: [{metadata: {name: data}}]}",
    "postgresql.cnpg.io/v1 Cluster {instances: 3}",
    "ceph.rook.io/v1 CephFilesystem {}",
    "cluster.x-k8s.io/v1beta1 Cluster {}",
    "kafka.strimzi.io/v1beta2 KafkaTopic {partitions: 3}",
    "s3.aws.upbound.io/v1beta1 Bucket {forProvider: {region: eu-west-1}}",
    "sql.cnrm.cloud.google.com/v1beta1 SQLInstance {}",
    "rds.aws.upbound.io/v1beta1 Instance {forProvider: {allocatedStorage: 20}}",
    "monitoring.coreos.com/v1 Prometheus {storage: {volumeClaimTemplate: {spec: {}}}}",
    "kubevirt.io/v1 VirtualMachine {dataVolumeTemplates: [{}]}",
    "example.com/v1 Ledger {storage: {size: 5Gi}}",
    "example.com/v1 Ledger {nodes: [{persistence: {size: 5Gi}}]}",
]
HOLD_NONE = [
    "v1 ConfigMap {}",
    "apps/v1 StatefulSet {replicas: 3}",
    "apps/v1 Deployment {volumes: [{ephemeral: {volumeClaimTemplate: {spec: {}}}}]}",
    "storage.k8s.io/v1 StorageClass {}",
    "cert-manager.io/v1 Certificate {secretName: tls}",
    "external-secrets.io/v1 ExternalSecret {data: [{secretKey: storage}]}",
    "monitoring.coreos.com/v1 Prometheus {storage: {emptyDir: {}}}",
    "s3.aws.upbound.io/v1beta1 Bucket {deletionPolicy: Orphan}",
    "source.toolkit.fluxcd.io/v1 Bucket {}",
    "argoproj.io/v1alpha1 WorkflowTemplate {volumeClaimTemplates: [{}]}",
    "example.com/v1 Ledger {persistence: {enabled: false, size: 5Gi}}",
]


def manifest(line):
    api_version, kind, spec = line.split(" ", 2)
    return f"apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: a}}\nspec: {spec}\n"


@pytest.mark.parametrize("line", HOLD_DATA + HOLD_NONE)
def test_kinds_and_signs(line):
    stores = DataKinds().stores_in(KubeObject(yaml.safe_load(manifest(line))))
    assert bool(stores) == (line in HOLD_DATA)


@pytest.mark.parametrize("line", HOLD_DATA)
def test_a_template_that_gives_such_an_object_is_worth_rendering(line):
    assert DataKinds().may_come_from(manifest(line).encode())


@pytest.mark.parametrize(
    "text",
    [
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {namespace: {{ .Release.Namespace }} }",
        "apiVersion: networking.k8s.io/v1\nkind: Ingress",
        "kind: Role\nrules: [{resources: [persistentvolumeclaims]}]",
        "persistence:\n  storageClass: fast",
    ],
)
def test_other_files_are_not(text):
    assert not DataKinds().may_come_from(text.encode())
