"""Files as editors save them and people type them."""

import codecs

import pytest

from support import copy_case, run, tree
from support.large_specs import clusters, lay_out, services, spec

SAVED = {
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "byte order mark": lambda text: codecs.BOM_UTF8 + text,
    "document markers": lambda text: b"---\n" + text + b"...\n",
    "empty documents": lambda text: b"---\n# a note\n---\n" + text + b"---\n",
    "a directive": lambda text: b"%YAML 1.1\n---\n" + text,
    "no final newline": lambda text: text.rstrip(b"\n"),
    "all of them": lambda text: codecs.BOM_UTF8 + (b"---\n" + text).replace(b"\n", b"\r\n")[:-2],
}
WITH_FILE = spec(clusters(), services("valuesFiles: [v], values: {a: 1}"))


def generated(root, engine="fleet"):
    run("generate", "-f", root, "--engine", engine)
    return tree(root / "deploy")


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize(("case", "engine"), [("iot", "fleet"), ("literals", "argocd")])
def test_the_way_of_saving_changes_nothing(tmp_path, case, engine, how):
    clean, saved = (copy_case(case, tmp_path / name) for name in "ab")
    for path in saved.rglob("*.yaml"):
        # A chart's files are carried as they are, apart from their line ends.
        if how == "CRLF" or "charts" not in path.relative_to(saved).parts:
            path.write_bytes(SAVED[how](path.read_bytes()))
    assert generated(saved, engine) == generated(clean, engine)


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize(("style", "end"), [("|", "\n"), (">", "\n"), ("|-", ""), ("|+", "\n")])
def test_a_block_of_text_at_the_end_of_a_file_keeps_its_last_newline(tmp_path, style, end, how):
    lay_out(tmp_path, WITH_FILE | {"v": SAVED[how](f"b: {style}\n  text\n".encode())})
    assert f'"b": "text{end}"'.replace("\n", "\\n") in show(tmp_path)


@pytest.mark.parametrize("blank", ["\xa0", "\u202f", "\u3000"])
def test_a_reference_may_be_spaced_with_what_looks_like_a_space(tmp_path, blank):
    reference = "<< cluster.name | upper >>".replace(" ", blank)
    assert '"b": "C0"' in show(lay_out(tmp_path, WITH_FILE | {"v": f"b: {reference}"}))


def show(root, code=0):
    return run("show", "-f", root, "--format", "json", code=code).output


@pytest.mark.parametrize(
    "empty", ["", "\n", "# a note", "---\n", "---\n...\n", "{}", "null", "\ufeff", "\r\n"]
)
def test_an_empty_file_of_values_changes_nothing(tmp_path, empty):
    without = lay_out(tmp_path / "a", spec(clusters(), services("values: {a: 1}")))
    assert generated(lay_out(tmp_path / "b", WITH_FILE | {"v": empty})) == generated(without)


def test_a_checkout_with_crlf_is_up_to_date(tmp_path):
    case = copy_case("iot", tmp_path)
    for name, content in generated(case).items():
        (case / "deploy" / name).write_bytes(SAVED["CRLF"](content))
    run("generate", "-f", case, "--check")


@pytest.mark.parametrize("name", ["gitopsmith.yaml", "v"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a:\n\tb: 1\n", ":2:1: error: not valid YAML: this line is indented with a tab"),
        (b"a:\n  b: 1\n\tc: 1\n", "indented with a tab"),
        (b"a: |\n\tb\n", "indented with a tab"),
        ("a: 1\nb: Zürich\n".encode("cp1252"), "encoding is not UTF-8 (see line 2)"),
        ("a: 1\n".encode("utf-16"), "encoding is not UTF-8"),
        ("a: 1\n".encode("utf-16-le"), "with the encoding UTF-8"),
        ("a: 1\n".encode("utf-32"), "encoding is not UTF-8"),
        (b"- a: 1\n", "must be a map, not a list"),
        (b"a=1\n", "must be a map, not text"),
        (b"a: 1\n---\nb: 1\n", "only one YAML document"),
        (b"<<<<<<< HEAD\na: 1\n=======\na: 2\n>>>>>>> other\n", "merge conflict"),
        ("a:\n\xa0\xa0b: 1\n".encode(), "no-break space"),
        ("a:\n  b:\xa0c\n".encode(), "no-break space"),
        ("a:\xa01\nb: 2\n".encode(), "no-break space"),
        (b"```yaml\na: 1\n```\n", "Markdown fence"),
    ],
)
def test_a_file_that_cannot_be_read_gets_a_message_with_the_cause(tmp_path, name, content, cause):
    said = show(lay_out(tmp_path, WITH_FILE | {name: content}), code=1)
    assert said.startswith(f"{name}:")
    assert cause in said


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("clusters", ["clusters: [dev, prod]"]),
        ("services", ["services: [{name: a}]"]),
        ("groups", ["groups: [a]"]),
        ("shared", ["shared: [a: 1]"]),
        ("values", [clusters(), services("values: [a: 1]")]),
        ("overrides", [clusters(), services("overrides: [c0: {}]")]),
    ],
)
def test_a_list_in_place_of_a_map_is_named(tmp_path, name, sections):
    assert f"{name} must be a map, not a list" in show(lay_out(tmp_path, spec(*sections)), code=1)
