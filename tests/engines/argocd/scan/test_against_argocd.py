"""The scan of a repo that uses every generator equals what real Argo CD makes of it."""

import json
import textwrap

import pytest

from gitopsmith.engines.argocd.scan import scan
from gitopsmith.engines.inventory import Inventory, LiveCluster
from gitopsmith.system.source import WorkTree
from support import write
from support.tools import argocd_lab

URL = "https://git.example.com/acme/gitops.git"
CLUSTERS = {"dev": {"env": "dev", "id": "007"}, "prod": {"env": "prod", "a.b/tier": "gold"}}
GIT = f'repoURL: "{URL}", revision: main'


def header(kind, name):
    metadata = f"metadata: {{name: {name}, namespace: argocd}}"
    return f"apiVersion: argoproj.io/v1alpha1\nkind: {kind}\n{metadata}\nspec:\n"


def application(name, source):
    spec = "project: default\ndestination: {name: dev, namespace: web}\n" + textwrap.dedent(source)
    return header("Application", name) + textwrap.indent(spec.replace(": URL", f': "{URL}"'), "  ")


def application_set(name, generators, suffix, notes=(), go=True, more=""):
    """A set whose Applications show `notes` as annotations. Their repo is elsewhere."""
    helm = {"valueFiles": ["a.yaml"], "valuesObject": {"map": {"a": 1}, "list": [1], "gone": None}}
    template = {
        "metadata": {
            "name": f"{name}-{suffix}",
            "annotations": {f"note{n}": note for n, note in enumerate(notes)},
        },
        "spec": {
            "project": "default",
            "destination": {"name": "dev", "namespace": "web"},
            "source": {"repoURL": "https://other.example.com/x.git", "path": "x", "helm": helm},
        },
    }
    spec = f"goTemplate: {json.dumps(go)}\ntemplate: {json.dumps(template)}\n"
    spec += f"generators:\n{textwrap.dedent(generators)}\n{textwrap.dedent(more)}"
    return header("ApplicationSet", name) + textwrap.indent(spec, "  ")


ROW = "{{ toJson . }}"
ONE = "- list: {elements: [{id: a}]}"
SETS = {
    "list": (
        """
        - list:
            elements: [{id: a, big: 12345678, gone: null, on: yes, m: {l: [1, "2"], t: "x\\ny"}}]
            elementsYaml: "- {id: b, big: 1, m: {e: '', s: 'on', f: 1.5, k: null}}"
        """,
        "{{ .id }}",
        [ROW, "{{ .big }} {{ .absent }}", "{{ toYaml .m }}", '{{ fromYaml "a: 1" | toJson }}'],
    ),
    "names": (
        '- list: {elements: [{id: "Feature/One_two.three"}]}',
        "{{ normalize .id }}",
        ["{{ slugify .id }} {{ slugify 13 .id }} {{ slugify 13 false .id }} {{ slugify 4 .id }}"],
    ),
    "old": (
        "- list: {elements: [{id: a, values: {v: x}}]}",
        "{{id}}",
        ["{{ values.v }} {{unknown}} {{ .id }} {{ with {{id}} }}"],
        False,
    ),
    "clusters": ("- clusters: {values: {v: '{{ .name }}!'}}", "{{ .name }}", ["{{ .values }}"]),
    "selected": (
        """
        - clusters:
            selector: {matchLabels: {argocd.argoproj.io/secret-type: cluster}}
            values: {tier: '{{ index .metadata.labels "a.b/tier" }}'}
          selector: {matchExpressions: [{key: values.tier, operator: NotIn, values: [gold]}]}
        """,
        "{{ .name }}",
        ['{{ .metadata.labels.id }} {{ index .metadata.labels "no" | quote }}'],
    ),
    "old-clusters": (
        "- clusters: {selector: {matchLabels: {env: prod}}, values: {v: '{{name}}'}}",
        "{{nameNormalized}}",
        ["{{metadata.labels.a.b/tier}} {{values.v}} {{metadata.labels.no}}"],
        False,
    ),
    "folders": (
        f"""
        - git: {{{GIT}, directories: [{{path: envs/*}}, {{path: envs/old, exclude: true}}]}}
        """,
        "{{ .path.basenameNormalized }}",
        [ROW],
    ),
    "files": (
        f"- git: {{{GIT}, files: [{{path: envs/*/c.yaml}}], values: {{v: '{{{{ .id }}}}'}}}}",
        '{{ .id | default "none" }}',
        [ROW],
    ),
    "old-files": (
        f"- git: {{{GIT}, files: [{{path: envs/Dev_1/c.yaml}}], pathParamPrefix: p}}",
        "{{id}}",
        ["{{p.path}} {{p.path[1]}} {{p.path.filename}} {{m.big}} {{m.l.0}} {{m.on}} {{none}}"],
        False,
    ),
    "matrix": (
        """
        - matrix:
            generators:
              - list:
                  elements:
                    - {id: a, m: {x: 1, e: ""}, more: [{k: p}, {k: q, m: {x: 2, z: 3, e: f}}]}
              - list: {elements: [], elementsYaml: "{{ toJson .more }}"}
        """,
        "{{ .id }}-{{ .k }}",
        [ROW],
    ),
    "merge": (
        """
        - merge:
            mergeKeys: [name]
            generators:
              - clusters: {values: {a: base, b: base}}
              - clusters: {selector: {matchLabels: {env: prod}}, values: {a: prod}}
              - list: {elements: [{name: dev, extra: false}, {name: nowhere}]}
        """,
        "{{ .name }}",
        ["{{ .values }} {{ .extra }}"],
    ),
    "leak": (
        """
        - merge:
            mergeKeys: [id]
            generators:
              - matrix:
                  generators:
                    - list: {elements: [{env: {auto: true}}]}
                    - list: {elements: [{id: a}, {id: b}]}
              - list: {elements: [{id: a, env: {auto: false}}]}
        """,
        "{{ .id }}",
        [ROW],
    ),
    "own-template": (
        """
        - list:
            elements: [{id: a}]
            template:
              metadata: {annotations: {note0: own}, labels: {k: "{{ .id }}"}}
              spec:
                project: ""
                destination: {namespace: own}
                source: {repoURL: "", helm: {valueFiles: [b.yaml], valuesObject: {own: 1}}}
        """,
        "{{ .id }}",
        ["base", "kept"],
    ),
    "patch": (
        "- list: {elements: [{id: a, sync: {automated: {prune: true}}}]}",
        "{{ .id }}",
        ["dropped", "kept"],
        True,
        """
        templatePatch: |
          metadata:
            finalizers: [example.com/mine]
            annotations: {note0: null}
          spec:
            project: ignored
            syncPolicy: {{ toJson .sync }}
            source:
              helm:
                valueFiles: [{{ .id }}.yaml]
                valuesObject: {added: '{{"{{"}} x }}', vanishes: null, deep: {k: null}}
        """,
    ),
    "patch-nested": (
        *(ONE, "a", [], True),
        'templatePatch: "spec: {source: {helm: {valuesObject: {map: {b: 2}}}}}"',
    ),
    "patch-list": (
        *(ONE, "a", [], True),
        'templatePatch: "spec: {source: {helm: {valuesObject: {list: [2]}}}}"',
    ),
    "twice": ("- list: {elements: [{id: a}, {id: a}, {id: b}, {id: C}]}", "{{ .id }}"),
    "strict": (ONE, "{{ .typo }}", [], True, "goTemplateOptions: [missingkey=error]"),
    "vault": (ONE, "a", ['{{ with secret "x" }}{{ end }}']),
    "old-boolean": ("- list: {elements: [{id: a, flag: true}]}", "{{id}}", [], False),
    "quoted": (
        *(ONE, "a", [], True),
        "templatePatch: \"spec: {syncPolicy: {automated: {prune: 'true'}}}\"",
    ),
    "dig-labels": (
        "- clusters: {selector: {matchLabels: {env: dev}}}",
        '{{ dig "metadata" "labels" "env" "x" . }}',
    ),
}
APPLICATIONS = {
    "refs": """
        sources:
          - repoURL: URL
            path: chart
            helm:
              releaseName: own
              ignoreMissingValueFiles: true
              valueFiles:
                - $v/values/**/*.yaml
                - /values/9.yaml
                - ../$ARGOCD_APP_NAME.yaml
                - absent.yaml
                - /values/9.yaml
              values: "ignored: 1"
              valuesObject: {map: {inline: 1}, gone: null, text: $x}
          - {repoURL: URL, ref: v}
        """,
    "parameters": r"""
        source:
          repoURL: URL
          path: chart
          helm:
            values: "{list: [{a: 1, b: 2}], on: 1.10}"
            fileParameters: [{name: file, path: /refs.yaml}]
            parameters:
              - {name: "list[0].a", value: "12"}
              - {name: 'x\.y.z', value: 'pa$word $$ a\b,c $ARGOCD_APP_NAMESPACE'}
              - {name: forced, value: "true", forceString: true}
              - {name: flag, value: "TRUE"}
              - {name: padded, value: "007"}
              - {name: several, value: "{a,1}"}
        """,
    "overridden": "source: {repoURL: URL, path: overridden}",
    "flat": "source: {repoURL: URL, path: plain}",
    "deep": """
        source: {repoURL: URL, path: plain, directory: {recurse: true, exclude: '{a.*,no/*}'}}
        """,
    "built": "source: {repoURL: URL, path: built}",
    "both": "source: {repoURL: URL, path: both}",
}


def config_map(name):
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})


def chart(folder):
    echo = """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: {{ .Release.Name }}}
        data: {values: {{ toJson .Values | toJson }}}
        """
    about = "{apiVersion: v2, name: echo, version: 1.0.0}"
    return {f"{folder}/Chart.yaml": about, f"{folder}/templates/echo.yaml": echo}


FILES = {
    **{f"argocd/{name}.yaml": application_set(name, *given) for name, given in SETS.items()},
    **{f"argocd/{name}.yaml": application(name, given) for name, given in APPLICATIONS.items()},
    **chart("chart"),
    **chart("overridden"),
    **chart("both"),
    "both/kustomization.yaml": "configMapGenerator: [{name: built}]",
    "overridden/.argocd-source.yaml": "helm: {parameters: [{name: added, value: x}]}",
    "envs/Dev_1/c.yaml": "{id: dev, path: x, none: null, m: {big: 12345678, l: [p], 'on': true}}",
    "envs/many/deep/c.yaml": "[{id: one}, {id: two}]\n---\nid: unread",
    "envs/old/c.yaml": "# nothing",
    "envs/.hidden/x": "",
    "values/10.yaml": "{last: '10', glob: '10', map: {ten: 1}, list: [1, 2]}",
    "values/9.yaml": "{last: '9', map: {nine: 1}, list: [3], none: null}",
    "values/a/x.yaml": "{glob: a, again: a}",
    "values/b.yaml": "{again: b}",
    "refs.yaml": "named: true\n",
    **{
        f"plain/{path}": config_map(f"plain/{path}")
        for path in ("a.yaml", "b.json", ".c.yml", "d.txt", "sub/e.yaml", "no/x/f.yaml")
    },
    "plain/notes.yaml": "not: a manifest",
    "plain/skipped.yaml": "# +argocd:skip-file-rendering\n" + config_map("skipped"),
    "built/kustomization.yaml": "configMapGenerator: [{name: built}]",
}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    repo = write(tmp_path_factory.mktemp("repo"), FILES)
    labelled = [
        f"{name}:{','.join(f'{key}={value}' for key, value in labels.items())}"
        for name, labels in CLUSTERS.items()
    ]
    real = argocd_lab(repo, URL, labelled, apply="argocd", errors=True)
    secret = {"argocd.argoproj.io/secret-type": "cluster"}
    clusters = [
        LiveCluster("argocd", name, labels=labels | secret, server=f"https://{name}.example.com")
        for name, labels in CLUSTERS.items()
    ]
    return real, scan(WorkTree(repo), Inventory(tuple(clusters)))


def comparable(manifest):
    metadata = manifest["metadata"]
    notes = {key: metadata.get(key, {}) for key in ("annotations", "labels")}
    return notes | {"finalizers": metadata.get("finalizers", []), "spec": manifest["spec"]}


@pytest.mark.parametrize("name", SETS)
def test_a_set_gives_the_applications_that_argocd_makes(both, name):
    real, ours = both
    made = {
        each["metadata"]["name"]: comparable(each)
        for each in real["applications"].values()
        if {"kind": "ApplicationSet", "name": name} in each["metadata"].get("ownerReferences", [])
    }
    [found] = [each for each in ours.sets if each.name == name]
    created = [each for each in found.applications if not each.blocked]
    assert not found.unknown
    assert {each.name: comparable(each.manifest) for each in created} == made, real["errors"]
    assert bool(found.failure) == (not made)


@pytest.mark.parametrize("name", APPLICATIONS)
def test_an_application_deploys_what_argocd_renders(both, name):
    real, ours = both
    [found] = [each for each in ours.applications if each.name == name]
    source, rendered = found.sources[0], real["manifests"][name]
    assert not found.unknown
    assert isinstance(rendered, list), real["errors"]
    names = sorted(each["metadata"]["name"] for each in rendered)
    if source.kind == "helm":
        assert names == [source.release]
        assert source.values == json.loads(rendered[0]["data"]["values"])
    elif source.kind == "kustomize":
        assert [name.rpartition("-")[0] for name in names] == ["built"]
    else:
        assert names == sorted(source.files)
