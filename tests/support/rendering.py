"""Small repos to render, and what comes out."""

import json

import yaml

from support import run, write

CRD = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.b}}"
TEMPLATE = """
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: {{ .Release.Name }}-{{ .Chart.Name }}
    data:
      version: {{ quote .Chart.Version }}
      namespace: {{ quote .Release.Namespace }}
      values.json: {{ toJson .Values | quote }}
"""


def chart(folder, name="app", version="1.0.0", **metadata):
    """The files of a chart whose one object tells its version and its values."""
    metadata = {"apiVersion": "v2", "name": name, "version": version, **metadata}
    return {f"{folder}/Chart.yaml": json.dumps(metadata), f"{folder}/templates/a.yaml": TEMPLATE}


def config_map(name, **data):
    return json.dumps(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
    )


def repo(root, services, files=(), clusters=None):
    project = {"name": "shop", "repo": "https://git.example.com/shop.git"}
    spec = {"version": 1, "project": project, "clusters": clusters or {"dev": None}}
    text = yaml.safe_dump(spec | {"services": services}, sort_keys=False, width=1000)
    return write(root, {"gitopsmith.yaml": text, **dict(files)})


def render(root, *args, cluster="dev", code=0):
    return run("render", "-f", root, "--cluster", cluster, *args, code=code)


def objects(result):
    return [each for each in yaml.load_all(result.stdout, yaml.CSafeLoader) if each]


def names(result):
    return [each["metadata"]["name"] for each in objects(result)]


def versions(result):
    return [each["data"]["version"] for each in objects(result)]
