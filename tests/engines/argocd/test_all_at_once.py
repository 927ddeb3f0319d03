"""On real Argo CD, a cluster gets all of one commit or all of the other, whoever sees it first.

One run of the lab goes through five pushes, and notes every state that an object has on the way.
"""

import json
import shutil
import tarfile

import pytest

from support import run, write
from support.old_output import lay_out_old_output
from support.syncs import EVENTUALLY, URL
from support.tools import ARGOCD_VERSIONS, argocd_lab

CHARTS = "https://charts.example.com"
# The second commit raises the tag, and holds it back with a new layer. The third drops that layer.
HELD_BACK = "shared: {tag: held}"
SPEC = """
version: 1
project:
  name: %(layout)s
  repo: "%(url)s"
  path: deploy/%(layout)s
  engine: argocd
  argocd: {layout: %(layout)s}
shared: {tag: v%(number)d}
defaults:
  namespace: << project.name >>-<< cluster.name >>
  argocd: {syncPolicy: {retry: {backoff: {duration: 1s}}}}
clusters:
  dev:
  prod: {%(held)s}
  %(shops)s
services:
  layer:
    chart: {repo: "%(charts)s", name: app, version: 1.0.0}
    values: {tag: << shared.tag >>}
  version:
    only: [prod]
    chart: {repo: "%(charts)s", name: app, version: %(number)d.0.0}
    values: {tag: v%(number)d}
  local:
    only: [prod]
    chart: {path: chart}
    values: {tag: << shared.tag >>}
"""
ONLY_IN_SETS = """\
  plain: {only: [dev], chart: {path: chart}, values: {tag: v%(number)d}}
  objects: {only: [prod], manifests: objects.yaml}
  built:
    only: [prod]
    kustomize: overlay
    argocd: {source: {kustomize: {commonAnnotations: {tag: v%(number)d}}}}
  lax:
    only: [prod]
    chart: {path: chart}
    values: {tag: << shared.tag >>}
    argocd: {source: {helm: {ignoreMissingValueFiles: true}}}
"""
CONFIG_MAP = """
apiVersion: v1
kind: ConfigMap
metadata:
  name: "%s"
  labels: {watched: "yes"}
  annotations: {tag: "%s", files: "%d"}
"""
STORY = r"""
    apps() { kubectl get -n argocd applications "$@"; }
    children=$(apps -o name | grep -v -- -root)
    roots=$(apps -o name | grep -- -root)
    mark() { kubectl annotate -n argocd --overwrite "$@" >/dev/null; }
    column() { apps -o jsonpath="{.items[*]$1}"; }
    # A root that is paused in mid-sync keeps its operation, so only these are waited for.
    refresh() {
      mark "$@" argocd.argoproj.io/refresh=normal
      eventually '! column .metadata.annotations | grep argoproj.io/refresh'
      eventually none_is_syncing "$@"
    }
    none_is_syncing() {
      test -z "$(kubectl get -n argocd "$@" -o jsonpath='{.items[*].operation}')"
    }
    is_settled() {
      ! column .status.sync.status | grep -E 'OutOfSync|Unknown' && test -z "$(column .operation)"
    }
    push() { rm -r deploy; cp -r commits/$1 deploy; git add -A; git commit -qm $1; }
    sets_are_expanded() {
      mark applicationsets --all argocd.argoproj.io/application-set-refresh=true
      eventually '! kubectl get -n argocd applicationsets -o yaml | grep set-refresh:'
    }
    let_roots_see() {
      mark $roots argocd.argoproj.io/skip-reconcile-
      refresh $roots
      sets_are_expanded
      refresh $children
      eventually is_settled
    }
    applications_first() {
      mark $roots argocd.argoproj.io/skip-reconcile=true
      push $1
      refresh $children
      let_roots_see
    }
    # The Applications get their new specs, and still read the old commit.
    specs_first() {
      mark $roots argocd.argoproj.io/skip-reconcile=true
      for folder in commits/$1/*/apps; do
        kubectl apply --server-side --force-conflicts --field-manager argocd-controller -f $folder
      done
      sets_are_expanded
      refresh $children
      push $1
      let_roots_see
    }

    kubectl get configmaps -A -l watched --watch -o json > "$NOTES/objects" 2>/dev/null &
    watchers=$!
    apps --watch -o json > "$NOTES/applications" 2>/dev/null &
    watchers+=" $!"
    trap 'kill $watchers' EXIT
    mark applications --all argocd.argoproj.io/skip-reconcile-
    refresh $children
    eventually is_settled

    applications_first 1
    specs_first old
    specs_first 1
    apps --watch -o json > "$NOTES/since-upgrade" 2>/dev/null &
    watchers+=" $!"
    applications_first 2
    specs_first 3
"""
LAYOUTS = ("applicationsets", "applications")


def chart_files(number):
    return {
        "Chart.yaml": f"{{apiVersion: v2, name: app, version: {number}.0.0}}",
        "templates/map.yaml": CONFIG_MAP % ("{{ .Release.Name }}", "{{ .Values.tag }}", number),
    }


def lay_out_commit(repo, number):
    write(repo / "chart", chart_files(number))
    objects = CONFIG_MAP % ("objects", "<< shared.tag >>", number)
    overlay = {"kustomization.yaml": "resources: [map.yaml]"}
    write(repo, {"objects.yaml": objects})
    write(repo / "overlay", overlay | {"map.yaml": CONFIG_MAP % ("built", "", number)})
    for layout in LAYOUTS:
        held, has_sets = HELD_BACK * (number == 2), layout == "applicationsets"
        shops = f"shops: {{selector: {{matchLabels: {{kind: shop}}}}, {held}}}" * has_sets
        fields = {"url": URL, "charts": CHARTS, "layout": layout, "number": number}
        text = (SPEC + ONLY_IN_SETS * has_sets) % (fields | {"held": held, "shops": shops})
        write(repo, {f"{layout}.yaml": text})


def generate_commits(repo, mirror):
    """The first spec as the earlier generator wrote it, and then each spec as it is written now."""
    for name, number in ("old", 1), ("1", 1), ("2", 2), ("3", 3):
        lay_out_commit(repo, number)
        specs = [repo / f"{layout}.yaml" for layout in LAYOUTS]
        if name == "old":
            lay_out_old_output("all-at-once", specs, "argocd")
        else:
            for spec in specs:
                run("generate", "-f", spec)
        shutil.copytree(repo / "deploy", repo / "commits" / name)
        with tarfile.open(mirror / f"app-{number}.0.0.tgz", "w:gz") as package:
            package.add(repo / "chart", "app")
    shutil.rmtree(repo / "deploy")
    shutil.copytree(repo / "commits/old", repo / "deploy")


def states_in(file):
    """Each object that `kubectl get --watch` has printed whole."""
    return [json.loads(f"{text}\n}}") for text in file.read_text().split("\n}\n")[:-1]]


@pytest.fixture(scope="module", params=ARGOCD_VERSIONS)
def seen(request, tmp_path_factory):
    """The states of the `objects`, of the `applications`, and of those `since-upgrade`."""
    repo, mirror, notes = map(tmp_path_factory.mktemp, ("repo", "mirror", "notes"))
    generate_commits(repo, mirror)
    write(repo, {"story.sh": EVENTUALLY + STORY})
    flags = ["--apply", "deploy/applications/bootstrap", "--mirror", f"{CHARTS}={mirror}"]
    flags += ["--sync", "in-cluster", "--exec", f"NOTES={notes} bash story.sh"]
    clusters, root = ["dev", "prod", "shop:kind=shop"], "deploy/applicationsets/bootstrap"
    argocd_lab(repo, URL, clusters, *flags, apply=root, version=request.param)
    return {file.name: states_in(file) for file in notes.iterdir()}


def test_each_object_has_the_state_of_each_commit_in_turn_and_no_other(seen):
    histories = {}
    for metadata in (state["metadata"] for state in seen["objects"]):
        history = histories.setdefault(f"{metadata['namespace']}/{metadata['name']}", [])
        state = "{files} {tag}".format(**metadata["annotations"])
        if history[-1:] != [state]:
            history.append(state)
    rising, held = ["1 v1", "2 v2", "3 v3"], ["1 v1", "2 held", "3 v3"]
    wanted = {
        "applicationsets-shops/layer": ["1 v1", "1 held", "1 v3"],
        "applicationsets-dev/plain": rising,
        "applicationsets-prod/objects": held,
        "applicationsets-prod/built": rising,
        "applicationsets-prod/lax": held,
    }
    for layout in LAYOUTS:
        wanted[f"{layout}-dev/layer"] = ["1 v1", "1 v2", "1 v3"]
        wanted[f"{layout}-prod/layer"] = ["1 v1", "1 held", "1 v3"]
        wanted[f"{layout}-prod/version"] = rising
        wanted[f"{layout}-prod/local"] = held
    assert histories == wanted


def test_nothing_is_made_anew_by_the_upgrade_or_after_it(seen):
    uids = {}
    for metadata in (state["metadata"] for states in seen.values() for state in states):
        assert "deletionTimestamp" not in metadata
        uids.setdefault((metadata["namespace"], metadata["name"]), set()).add(metadata["uid"])
    assert len(uids) == 28
    assert [name for name in uids if len(uids[name]) > 1] == []


def test_an_application_whose_spec_stays_gets_values_and_chart_edits_with_no_error(seen):
    failed = {
        state["metadata"]["name"]
        for state in seen["since-upgrade"]
        if "ComparisonError" in str(state["status"].get("conditions"))
    }
    assert "applicationsets-layer-prod" in failed
    assert not [name for name in failed if name.endswith("-dev")]
