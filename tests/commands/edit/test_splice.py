import random

import pytest

from gitopsmith.commands.edit.patching import ABSENT, Patch
from gitopsmith.commands.edit.splice import splice
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import GitopsmithError, Problems


def spliced(text, changes):
    patch = Patch()
    for path, new in changes.items():
        patch.put(path.split("."), new)
    return splice(text.encode(), "x.yaml", patch).decode()


EDITS = [
    ("a: 1  # why\nb: 2\n", {"a": 5}, "a: 5  # why\nb: 2\n"),
    ("a: \"x\"\nb: 'x'\nc: x\n", dict.fromkeys("abc", "it"), "a: \"it\"\nb: 'it'\nc: it\n"),
    ("a: 'x'\n", {"a": "it's"}, "a: 'it''s'\n"),
    ("a: 1.2.3\nb: 1.2.3\n", {"a": "1.3.0", "b": "1.30"}, 'a: 1.3.0\nb: "1.30"\n'),
    ("a: 0x10\nb: !!str 5\n", {"a": 16, "b": "5"}, "a: 0x10\nb: !!str 5\n"),
    ("a: &v x\nb: *v\n", {"a": "z"}, "a: &v z\nb: *v\n"),
    ("a: &v x\nb: *v  # c\n", {"b": "z"}, "a: &v x\nb: z  # c\n"),
    ("a: { b: 1,  c: 2 }\n", {"a.b": 3, "a.d.e": "f"}, "a: { b: 3,  c: 2, d: {e: f} }\n"),
    ("a: {\n  b: 1,  # c\n}\n", {"a.d": 2}, "a: {\n  b: 1, d: 2,  # c\n}\n"),
    ("a: {b: , c}\n", {"a.b.x": 1, "a.c": 2}, "a: {b: {x: 1}, c: 2}\n"),
    ("a: {}  # c\nb: 1\n", {"a.x.z": 1}, "a:  # c\n  x:\n    z: 1\nb: 1\n"),
    ("a:  # c\nb: 1\n", {"a.x": 1}, "a:  # c\n  x: 1\nb: 1\n"),
    ("a:\nb: 1\n", {"a": "x"}, "a: x\nb: 1\n"),
    ("a:\n    b: 1\n", {"a.c.d": 2}, "a:\n    b: 1\n    c:\n        d: 2\n"),
    (
        "a:\n  b:\n    c: 1\n    # d: 2\n\n# about e\ne: 1\n",
        {"a.f": 1},
        "a:\n  b:\n    c: 1\n    # d: 2\n  f: 1\n\n# about e\ne: 1\n",
    ),
    ("a: 1\n\nb: 2\n", {"c.d": 1}, "a: 1\n\nb: 2\n\nc:\n  d: 1\n"),
    ("a: |  # c\n  x\n  z\n\nb: 1\n", {"a": "one"}, "a: one  # c\n\nb: 1\n"),
    ("a: |\n    x\nb: 1\n", {"a": "p\n\nq"}, "a: |-\n    p\n\n    q\nb: 1\n"),
    ("a:\n  b: |\n    x\n\nc: 1\n", {"a.d": 1}, "a:\n  b: |\n    x\n  d: 1\n\nc: 1\n"),
    ("a: |+\n  x\n\n", {"b": 1}, "a: |+\n  x\n\nb: 1\n"),
    ("a: |\n  x", {"b": 1}, "b: 1\na: |\n  x"),
    ("a: 1", {"b": 2}, "a: 1\nb: 2"),
    (
        "\ufeffa: é😀\r\nb: 1 # c\r\n",
        {"b": 2, "c.d": 3},
        "\ufeffa: é😀\r\nb: 2 # c\r\nc:\r\n  d: 3\r\n",
    ),
    ("---\na:\t1\t# c\n...\n", {"a": 2, "b": 3}, "---\na:\t2\t# c\nb: 3\n...\n"),
    ("a:\n- b: 1\n- b: 2\n", {"a.1.b": 3, "a.0.c": 4}, "a:\n- b: 1\n  c: 4\n- b: 3\n"),
    ("a:  # c\n  - x\n  - z\nb: 1\n", {"a": ["q"]}, "a: [q]  # c\nb: 1\n"),
    ("a: &m {b: 1}\nc: *m  # c\n", {"c.d": 2}, "a: &m {b: 1}\nc:  # c\n  <<: *m\n  d: 2\n"),
    (
        "a: &m {b: {c: << a.c >>, d: 1}}\ne:\n  <<: *m\n",
        {"e.b.d": 2},
        "a: &m {b: {c: << a.c >>, d: 1}}\ne:\n  <<: *m\n  b:\n    c: << a.c >>\n    d: 2\n",
    ),
    ("a:\n  b: 1  # c\n  d: 2\n", {"a.b": ABSENT}, "a:\n  d: 2\n"),
    ("a: {b: 1, d: 2}\n", {"a.d": ABSENT, "a.e": 3}, "a: {b: 1, e: 3}\n"),
    ("a: {\n  b: 1,  # b\n  d: 2  # d\n}\n", {"a.b": ABSENT}, "a: {\n  d: 2  # d\n}\n"),
    ("a: {\n  b: 1,  # b\n  d: 2  # d\n}\n", {"a.d": ABSENT}, "a: {\n  b: 1,  # b\n}\n"),
    ("a:\n  b: 1\n", {"a.b": ABSENT}, "a: {}\n"),
    ("a: x\n", {"a": "<< shared.a >>"}, "a: '\\<< shared.a >>'\n"),
    ("a: 1\n", {"on": "no", "<<": "x: #z"}, 'a: 1\n"on": "no"\n"<<": "x: #z"\n'),
]


@pytest.mark.parametrize(("before", "changes", "after"), EDITS)
def test_an_edit_changes_only_its_own_characters(before, changes, after):
    assert spliced(before, changes) == after


@pytest.mark.parametrize(
    ("text", "said"),
    [("a: << shared.a >>", "a reference"), ("a: null", "null"), ("a: [x]", "no item b")],
)
def test_a_key_is_never_put_in_place_of_something_else(text, said):
    with pytest.raises(GitopsmithError, match=said):
        spliced(text, {"a.b": 1})


AWKWARD = """\
# top
base: &base
  image: {repository: r, tag: "1"}  # flow
  list: [a, {k: v}]
  text: >-
    folded
    lines
  odd: a, b [c]
plain: one
  two
merged:
  <<: *base
  own: 'x'
alias: *base
flow: {<<: *base, inner: {}, alias: *base, last: }
items:
- name: a
  script: |
    # no comment

    echo
- {name: b}
-   - 1
    - 2
empty:
kept: |+
  x

deep:
  deeper:  # why
    leaf: !!str 5
    # trailing
last: |
  end
"""
NEW = [
    1,
    True,
    None,
    "",
    "a: b",
    "x\ny\n",
    " x\n",
    "1.10",
    [],
    {},
    ["a b", {"k": [1]}],
    {"k": {"j": 1}},
]


def paths(data, path=()):
    entries = data.items() if isinstance(data, dict) else enumerate(data)
    for key, item in entries:
        yield (*path, key)
        if isinstance(item, dict | list):
            yield from paths(item, (*path, key))
    if isinstance(data, dict):
        yield (*path, "new")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("ending", ["\n", ""])
def test_any_edits_give_just_the_wanted_data(newline, ending):
    content = (AWKWARD.rstrip() + ending).replace("\n", newline).encode()
    chance = random.Random(newline + ending)
    for _ in range(120):
        data, patch, chosen = read_document(content, "", Problems()).plain(), Patch(), []
        for path in chance.sample([each for each in paths(data) if each[0] != "base"], 3):
            if any(all(map(lambda a, b: a == b, path, other)) for other in chosen):
                continue
            chosen.append(path)
            parent = data
            for step in path[:-1]:
                parent = parent[step]
            is_own = path[0] in ("items", "deep", "kept") and isinstance(parent, dict)
            if is_own and path[-1] in parent and chance.random() < 0.4:
                new = ABSENT
                del parent[path[-1]]
            else:
                new = parent[path[-1]] = chance.choice(NEW)
            patch.put([str(step) for step in path], new)
        result = splice(content, "x.yaml", patch)
        assert read_document(result, "", Problems()).plain() == data, (patch, result.decode())
        assert result.count(b"\r") == (result.count(b"\n") if newline == "\r\n" else 0)
