"""No input gives a traceback, or YAML that cannot be read. FUZZ=N runs N times as long."""

import os
import random
import re
from contextlib import suppress

import pytest
import yaml

from gitopsmith import engines, pipeline
from gitopsmith.analysis.data import as_data, select
from gitopsmith.base.place import File
from gitopsmith.base.yaml.read import Node
from gitopsmith.output.lock import LOCK, Lock, blocks_of, text_of
from gitopsmith.output.migrate import current_lines
from gitopsmith.problems.problem import GitopsmithError, Problems
from gitopsmith.resolve.template import FILTERS
from gitopsmith.spec import references
from gitopsmith.system.source import Memory
from support import CASES, tree
from support.large_specs import clusters, services, spec
from support.random_specs import PIECES, as_yaml

SCALE = int(os.environ.get("FUZZ", "1"))
SHARED = (
    "shared: {text: a b, empty: '', number: 1.50, count: 3, flag: yes, nothing: null, none: [],"
    " list: [a, 1, [b], {c: d}], map: {a: {b: c}, '': d}, loop: '<< shared.loop >>'}"
)
# fmt: off
PATHS = [
    *(f"shared.{key}" for key in re.findall(r"(\w+):", SHARED)), "shared.list[-1]", "shared.list.9",
    'shared["map"][""]', "shared.map.a", "cluster.name", "cluster.target", "project.repo",
    "service.secret", "service.release", "services.s0.values", "services.s0.namespace",
    "services.x", "live.name", "live.labels.a", 'live.annotations["a/b"]', "live.x",
]
ARGUMENTS = [
    '""', '"a"', "' '", '"\\n"', '"\\u0000"', '"\\ud800"', "0", "-1", "1.5", "none", "true", "[]",
    '[1, "a"]', '{"a": {}}', "999999999999999", "0." + "0" * 400 + "1", *PATHS,
]
SYNTAX = [
    "<<", ">>", "|", "(", ")", "[", "]", "{", "}", ",", ":", ".", '"', "'", "\\", " ", "\n", "- ",
    ": ", "&a ", "*a", "<<: ", "? ", "!!int ", "!!str ", "!!null ", "! ", "---\n", "\0", "\t", "#",
]
KEYS = [
    *engines.spec_format().settings.fields,
    "only", "except", "overrides", "groups", "selector", "target", "workspace",
    "path", "name", "spec", "helm", "source", "sources", "syncPolicy", "project", "destination",
    "data", "metadata", "items", "kind", "layout", "gitRepo", "appProject", "targets", "diff",
    "valueFiles", "labels", "comparePatches", "targetCustomizations", "sourceRepos", "paths",
]
# fmt: on


def awkward(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(0, 4)))


def reference(rng):
    def applied():
        name = rng.choice(list(FILTERS))
        count = min(rng.randint(*FILTERS[name][1:]), 3)
        return f" | {name}({', '.join(rng.choices(ARGUMENTS, k=count))})"

    return f"<< {rng.choice(PATHS)}{''.join(applied() for _ in range(rng.randint(0, 2)))} >>"


def scrambled(rng, text):
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(text))
        piece = rng.choice(rng.choice([SYNTAX, PIECES, [""]]))
        text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 5]) :]
    return text


def anything(rng, depth=2):
    roll = rng.random()
    if depth and roll < 0.35:
        keys = rng.choices([*KEYS, awkward(rng), reference(rng)], k=rng.randint(0, 2))
        return {key: anything(rng, depth - 1) for key in keys}
    if depth and roll < 0.5:
        return [anything(rng, depth - 1) for _ in range(rng.randint(0, 2))]
    odd = [awkward(rng), reference(rng), "<< live.name >>", "<< cluster.name >>", "a" * 70]
    return rng.choice([None, True, False, 0, 7, 1.5, "", "a", ".", "applications", "inline", *odd])


def containers(data):
    if isinstance(data, dict | list):
        yield data
        for item in data.values() if isinstance(data, dict) else data:
            yield from containers(item)


def reshaped(rng, text):
    """Valid YAML in which something has another shape, or stands in another place."""
    documents = list(yaml.load_all(text, yaml.CSafeLoader))
    everything = list(containers(documents))
    parent = rng.choice(everything)
    copy = yaml.load(as_yaml(rng.choice(everything)), yaml.CSafeLoader)
    new = copy if rng.random() < 0.2 else anything(rng)
    if isinstance(parent, list):
        parent[rng.randint(0, len(parent)) :] = [new]
    elif parent and rng.random() < 0.6:
        parent[rng.choice(list(parent))] = new
    else:
        parent[rng.choice(KEYS)] = new
    return b"\n---\n".join(map(as_yaml, documents))


def with_options(rng, files):
    """A spec with anything at all in the maps that pass through to an engine."""
    data = yaml.load(files["gitopsmith.yaml"], yaml.CSafeLoader)
    options = {rng.choice(KEYS): anything(rng, 3) for _ in range(3)}
    scope = rng.choice([data, *filter(None, data.get("clusters", {}).values())])
    fleet, argocd = ([{"helm": options}, {"diff": options}], [{"source": {"helm": options}}])
    extras = {"fleet": rng.choice([options, *fleet]), "argocd": rng.choice([options, *argocd])}
    scope["defaults"] = scope.get("defaults", {}) | extras
    if rng.random() < 0.3:
        data["project"]["fleet"] = {"gitRepo": options, "values": "inline"}
        data["project"]["argocd"] = {"appProject": options, "layout": "applications"}
    return as_yaml(data)


def survives(files, engine):
    """Whether the spec is accepted. Anything but a proper refusal is raised."""
    problems = Problems()
    try:
        estate = pipeline.resolve(Memory(files), "gitopsmith.yaml", problems, engine)
        as_data(select(estate, None, None))
        output = engines.build(estate, problems)
        problems.raise_errors()
    except GitopsmithError as failure:
        assert "error: " in str(failure).encode().decode()
        return False
    lines = current_lines({LOCK: text_of(blocks_of(output)).decode()}, "deploy")
    assert Lock.parse(lines).files.keys() == output.files.keys()
    for path, content in output.files.items():
        if content.startswith(b"# Generated") and "/templates/" not in path:
            assert all(yaml.compose_all(content, yaml.CSafeLoader)), path
    return True


def fuzz(rounds, make):
    """A fuzzer whose inputs are all refused, or all accepted, would show little."""
    outcomes = set()
    for seed in range(rounds * SCALE):
        try:
            outcomes.add(survives(make(random.Random(seed)), ("fleet", "argocd")[seed % 2]))
        except Exception as failure:
            failure.add_note(f"with the seed {seed}")
            raise
    assert outcomes == {True, False}


def test_the_parser_takes_or_refuses_any_text_and_reads_escaped_text_back():
    def parse(text):
        node = Node(text, File("spec", text), 1)
        node.text = text
        return references.parse(node)

    rng = random.Random(0)
    for _ in range(3000 * SCALE):
        text = scrambled(rng, reference(rng))
        with suppress(GitopsmithError):
            parse(text)
        with suppress(GitopsmithError):
            path = references.parse_path(scrambled(rng, rng.choice(PATHS)))
            assert references.parse_path(str(path)) == path
        assert "".join(parse(references.literal(text))) == text


def test_any_reference_gives_a_value_or_an_error():
    def make(rng):
        text = rng.choice(["", "", "a"]) + reference(rng)
        value = as_yaml(scrambled(rng, text) if rng.random() < 0.2 else text).decode()
        body = f"{{apiVersion: v1, kind: A, metadata: {{name: a}}, a: {value}}}"
        uses = [f"values: {{a: {value}}}", f"values: {{{value}: 1}}", "manifests: m.yaml"]
        use = rng.choice(
            [*uses, f"{rng.choice(list(engines.spec_format().settings.fields))}: {value}"]
        )
        entry = rng.choice(["{}", "{selector: {matchLabels: {a: b#}}}"])
        files = spec(SHARED, clusters(2, entry), services(use)) | {"m.yaml": body}
        return {name: text.encode() for name, text in files.items()}

    fuzz(600, make)


@pytest.mark.parametrize("case", ["iot", "literals", "hub-spoke", "selectors", "production"])
def test_a_damaged_repo_gives_output_or_an_error(case):
    clean = tree(CASES / case)
    names = [name for name in clean if name.endswith(".yaml") and "/templates/" not in name]

    def make(rng):
        name, roll = rng.choice(["gitopsmith.yaml", rng.choice(names)]), rng.random()
        with suppress(yaml.YAMLError, TypeError):  # what PyYAML or JSON cannot hold
            if roll < 0.25:
                return clean | {"gitopsmith.yaml": with_options(rng, clean)}
            if roll < 0.75:
                return clean | {name: reshaped(rng, clean[name])}
        return clean | {name: scrambled(rng, clean[name].decode()).encode()}

    fuzz(40, make)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("values: {'<< shared.map | typed >>': 1}", "a key must be text, not a map"),
        ("values: {'<< shared.count | typed >>': 1}", "a key must be text, not a number"),
        ("values: {a: << shared.loop | default(shared.x) >>}", "references form a cycle"),
        ("fleet: {helm: 1}", "fleet.helm must be a map, not a number"),
        ("fleet: {helm: {valuesFrom: {a: b}}}", "fleet.helm.valuesFrom must be a list, not a map"),
        ("fleet: {namespaceLabels: [a]}", "fleet.namespaceLabels must be a map, not a list"),
        ("argocd: {project: {a: b}}", "argocd.project must be text, not a map"),
        ("argocd: {sources: << shared.text >>}", "argocd.sources must be a list, not text"),
        ("argocd: {source: {helm: null}}", "argocd.source.helm cannot be null"),
    ],
)
def test_what_the_fuzzer_found_gets_a_message(setting, message):
    source = Memory(
        {"spec": spec(SHARED, clusters(), services(setting))["gitopsmith.yaml"].encode()}
    )
    with pytest.raises(GitopsmithError, match=message):
        pipeline.resolve(source, "spec", Problems(), "argocd")
