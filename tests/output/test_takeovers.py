"""An entry that takes clusters from a selector uninstalls what it lacks."""

import pytest

from support import copy_case, edit, run, tree, write
from support.specs import complaints

SHOPS = "shops: {selector: {matchLabels: {tier: shop}}, groups: [retail]}"
CANARY = "canary: {selector: {matchLabels: {tier: shop, ring: first}}}"


@pytest.fixture(params=["fleet", "argocd"])
def generate(request, tmp_path):
    """Generates with these entries. All get `agent`, and the group `retail` gets `till`."""

    def with_entries(*entries, flags=(), code=0):
        spec = f"""
            version: 1
            project: {{name: p, repo: "https://git.example.com/p.git", engine: {request.param}}}
            defaults: {{chart: {{repo: "https://charts.example.com", name: app, version: 1.0.0}}}}
            groups: {{retail: }}
            clusters: {{{", ".join(entries)}}}
            services: {{agent: , till: {{only: [retail]}}}}
        """
        write(tmp_path, {"gitopsmith.yaml": spec})
        return run("generate", "-f", tmp_path, *flags, code=code).stderr

    with_entries.engine = request.param
    return with_entries


def test_a_narrower_selector_in_front_is_a_removal_of_what_it_lacks(generate, tmp_path):
    generate(SHOPS)
    before = tree(tmp_path / "deploy")
    said = generate(CANARY, SHOPS, code=1)
    assert "- till, on the clusters that canary now takes from shops" in said
    assert tree(tmp_path / "deploy") == before
    generate(CANARY, SHOPS, flags=["--allow-removal"])
    assert "takes" not in generate(CANARY, SHOPS, "depot: {selector: {matchLabels: {a: b}}}")


def test_a_selector_that_moves_up_is_a_removal_too(generate):
    generate(SHOPS, f"{CANARY}  # gitopsmith: allow-no-cluster\n             ")
    assert "till, on the clusters that canary now takes" in generate(CANARY, SHOPS, code=1)


@pytest.mark.parametrize(
    ("entry", "clusters"),
    [
        ("shop-7: {}", "shop-7, if shops selects it"),
        (
            "lab: {selector: {matchLabels: {lab: x}}}",
            "the clusters that lab now takes from shops",
        ),
    ],
)
def test_where_labels_decide_the_change_needs_the_flag_once(generate, entry, clusters):
    generate(SHOPS)
    yielding = SHOPS.replace("groups:", f"yieldsTo: [{entry.partition(':')[0]}], groups:")
    assert f"- till, on {clusters}:" in generate(entry, yielding, code=1)
    generate(entry, yielding, flags=["--allow-removal"])
    assert "till" not in generate(entry, yielding, "depot: {selector: {matchLabels: {a: b}}}")


@pytest.mark.parametrize(
    "entry",
    [
        "shop-7: {groups: [retail]}",
        "canary: {selector: {matchLabels: {tier: shop, ring: first}}, groups: [retail]}",
        "depots: {selector: {matchLabels: {tier: depot}}}",
        "rest: {selector: {matchExpressions: [{key: tier, operator: NotIn, values: [shop]}]}}",
    ],
)
def test_an_entry_that_has_it_all_or_cannot_overlap_is_no_cause(generate, entry):
    generate(SHOPS)
    assert "till" not in generate(entry, SHOPS)


def test_clusters_that_the_selector_never_had_are_not_taken_from_it(generate):
    generate(CANARY, SHOPS)
    narrower = "pilot: {selector: {matchLabels: {tier: shop, ring: first, pilot: x}}}"
    assert "till" not in generate(narrower, CANARY, SHOPS)


def test_an_entry_named_unlike_its_cluster_renames_only_applications(generate):
    generate(SHOPS)
    is_renamed = generate.engine == "argocd"
    said = generate("flagship: {target: shop-7, groups: [retail]}", SHOPS, code=int(is_renamed))
    assert ("- agent, on shop-7, if shops selects it" in said) == is_renamed


@pytest.mark.parametrize("engine", ["fleet", "argocd"])
def test_a_new_value_on_selector_clusters_is_no_removal(tmp_path, engine):
    root = copy_case("selectors", tmp_path)
    run("generate", "-f", root, "--engine", engine)
    edit(root / "gitopsmith.yaml", '"007"', '"008"')
    assert "uninstall" not in run("generate", "-f", root, "--engine", engine).stderr


def test_a_selector_that_gets_no_cluster_is_refused():
    def about(*entries):
        return complaints(f"groups: {{retail: }}\nclusters: {{{', '.join(entries)}}}")

    assert "canary gets no cluster: shops matches them all first" in about(SHOPS, CANARY)
    assert not about(CANARY, SHOPS)
    assert not about(SHOPS, CANARY.replace("{selector", "{workspace: other, selector"))
    never = "{matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}"
    assert "no labels can match the selector of x" in about(f"x: {{selector: {never}}}")
