"""A service that reads the live label `store` in each of its parts."""

import json
import shutil

from support import write
from support.deployed import ECHO
from support.objects import crd

BODY = """
shared:
  store: << live.labels.store | default("unknown") >>
  tag: v1
clusters:
  shops: {selector: {matchLabels: {kind: shop}}}
services:
  operator: {manifests: crd.json}
  till:
    namespace: till
    dependsOn: [operator]
    chart: {path: echo}
    values: {store: << shared.store >>, tag: << shared.tag >>}
    manifests: map.yaml
    secrets: {store: vault, keys: {token: /<< shared.store >>/<< shared.tag >>}}
"""
DEFAULT = ' | default("unknown")'
_MAP = """
apiVersion: v1
kind: ConfigMap
metadata: {name: identity}
data: {store: << shared.store >>, tag: << shared.tag >>}
"""


def lay_out_sources(folder):
    shutil.copytree(ECHO, folder / "echo")
    external_secret = json.dumps(crd("external-secrets.io", "ExternalSecret"))
    return write(folder, {"map.yaml": _MAP, "crd.json": external_secret})


def stores_and_tags(echo, identity, external_secret):
    """Each (store, tag) that one of the service's three objects holds."""
    values = json.loads(echo["data"]["values.json"])
    remote_key = external_secret["spec"]["data"][0]["remoteRef"]["key"]
    return {
        (values["store"], values["tag"]),
        (identity["data"]["store"], identity["data"]["tag"]),
        tuple(remote_key.split("/")[1:]),
    }
