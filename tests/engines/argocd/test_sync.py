"""Real syncs on an empty cluster, then a second commit."""

import pytest

from support import edit, write
from support.syncs import SPEC, sync_twice
from support.tools import ARGOCD_ON_DEMAND, ARGOCD_VERSIONS

# Stands in for the operator's own CRD.
CRD = """
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: externalsecrets.external-secrets.io}
    spec:
      group: external-secrets.io
      scope: Namespaced
      names: {kind: ExternalSecret, plural: externalsecrets}
      versions:
        - name: v1
          served: true
          storage: true
          schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


@pytest.mark.parametrize("version", ARGOCD_VERSIONS)
def test_parts_land_a_change_arrives_and_only_what_is_protected_stays(tmp_path, version):
    leaving = "  gone: {values: {a: 1}}\n  kept: {protect: true}\n"
    services = """\
  operator: {chart: null, manifests: crd.yaml}
  app:
    dependsOn: [operator]
    manifests: extra.yaml
    secrets: {store: vault, keys: {token: /<< cluster.name >>/token}}
    values: {tag: first}
"""
    extra = "{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}, data: {a: '{{ b }}'}}"
    write(
        tmp_path,
        {"gitopsmith.yaml": SPEC + services + leaving, "crd.yaml": CRD, "extra.yaml": extra},
    )

    def change(spec):
        edit(spec, leaving, "")
        edit(spec, "first", "second")

    script = """
    eventually 'get configmap app-echo -o yaml | grep first'
    eventually 'get configmap extra -o yaml | grep -F "{{ b }}"'
    eventually 'get externalsecret app-secrets -o yaml | grep /dev/token'
    eventually 'get configmap gone-echo kept-echo'
    push_next
    eventually 'get configmap app-echo -o yaml | grep second'
    eventually '! get configmap gone-echo'
    eventually '! kubectl get -n argocd application p-kept-dev'
    get configmap kept-echo
"""
    sync_twice(tmp_path, change, script, version)


@pytest.mark.parametrize("version", ARGOCD_ON_DEMAND)
def test_waves_wait_for_a_dependency_to_be_healthy(tmp_path, version):
    claim = """
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: data}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    """
    spec = SPEC.replace("applicationsets", "applications") + "  first:\n"
    write(tmp_path, {"gitopsmith.yaml": spec, "claim.yaml": claim})
    more = "  first:\n  db: {chart: null, manifests: claim.yaml}\n  app: {dependsOn: [db]}\n"
    script = """
    kubectl patch configmap argocd-cm -n argocd --patch-file deploy/argocd-cm.patch.yaml
    eventually 'get configmap first-echo'
    push_next
    eventually 'get pvc data'
    sleep 8
    if kubectl get -n argocd application p-app-dev; then echo "it did not wait"; exit 1; fi
    kubectl patch -n p pvc data --subresource=status -p '{"status": {"phase": "Bound"}}'
    eventually 'get configmap app-echo'
"""
    sync_twice(tmp_path, lambda spec: edit(spec, "  first:\n", more), script, version)


@pytest.mark.parametrize("version", ARGOCD_ON_DEMAND)
def test_a_project_that_allows_no_namespace_syncs_into_one_that_exists(tmp_path, version):
    team = "{destinations: [{name: '*', namespace: p}], clusterResourceWhitelist: []}"
    spec = SPEC.replace("layout: applicationsets", f"appProjects: {{team: {team}}}")
    write(tmp_path, {"gitopsmith.yaml": spec + "  app: {argocd: {project: team}, values: {a: v1}}"})
    script = """
    kubectl create namespace p
    eventually 'get configmap app-echo -o yaml | grep a.:.v1'
    push_next
    eventually 'get configmap app-echo -o yaml | grep a.:.v2'
"""
    sync_twice(tmp_path, lambda spec: edit(spec, "a: v1", "a: v2"), script, version)
