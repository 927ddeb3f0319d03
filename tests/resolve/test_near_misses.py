"""Syntax that other tools read, and that would be deployed here as plain text or a plain key."""

import json

import pytest

from support import run
from support.preview import refusal, spec
from support.specs import complaints


def about_text(text):
    return complaints("services: {app: {valuesFiles: [v]}}", {"v": f"a: {json.dumps(text)}"})


@pytest.mark.parametrize(
    "text",
    [
        '<< file("x") >>',
        "echo <<env('HOME')>> done",
        "<< b64encode(shared.a) >>",
        "<< now() >>",
        "<< domain >>",
        "<<domain>>",
        "tcp://<< host >>:1883",
        "https://<< host >>/path",
        "port = << port | default(1) >>",
        "<< hosts[0] >>",
        '<< "a" | upper >>',
        "<< shared >>",
        "<< shared . port >>",
        "<< shared/port >>",
        "<< .shared.port >>",
        "<< $cluster.name >>",
        "<<- shared.port ->>",
        "<<\n shared.port >>",
        "<< cluster.name >>.<< domain >>",
        "< shared.port >>",
        "{{ shared.port }}",
        "${shared.port}",
    ],
)
def test_text_that_looks_like_a_reference_is_refused(text):
    assert "error: this looks like a reference" in about_text(text)


@pytest.mark.parametrize(
    "text",
    [
        "cat <<EOF >> log\nhello\nEOF",
        "cat << EOF >> /var/log/a",
        "cat << eof >>$HOME/.profile",
        "cat << EOF >> .env",
        "cat << 'EOF' >> log",
        "cat <<-EOF | sort >> log",
        "kubectl apply -f - << EOF | tee >> log",
        "<< EOF >> log cat",
        "cat <<EOF\nshared\nEOF\necho a >> log",
        'read a <<< "$b" >> log',
        "cat <<< hello >> log",
        "cat << EOF >> {{ .path }}",
        "cat > a <<SERVICE\n[Unit]\nSERVICE\necho a >> log",
        "x = (1 << bits) >> 2",
        "y = a << width(b) >> c",
        "echo $(( 1 << n >> 1 ))",
        "<<: *defaults\nb: >>",
        '{default_user, <<"guest">>}',
        '<<"guest">>',
        "sum(<<.Series>>{<<.LabelMatchers>>}) by (<< .GroupBy >>)",
        '<< range .Labels >>a<< else >>b<< end >>,<< index .Values "a" >>',
        "class A <<service>> {",
        "\\<< shared.port >>",
        "<< cluster.name >>",
        "{{ cluster.name }} ${service.name} {{ .Values.shared.port }}",
    ],
)
def test_other_languages_do_not(text):
    assert not about_text(text)


def test_the_error_points_into_a_block_and_at_a_key():
    values = "a: |\n  one\n  two << file('x') >>\n<< name >>: 1\n<<: {b: 1}"
    said = complaints("services: {app: {valuesFiles: [v]}}", {"v": values})
    assert [line[:5] for line in said.splitlines() if "error" in line] == ["v:3:7", "v:4:1"]


def about_override(lower, higher):
    return complaints(f"""
        shared: {{hosts: [a]}}
        services:
          app:
            values: {lower}
            overrides: {{a: {{values: {higher}}}}}
    """)


@pytest.mark.parametrize(
    ("lower", "higher"),
    [
        ("{list: [{key: 1}]}", "{'list[0].key': 2}"),
        ("{list: [1]}", "{'list[0]': 2}"),
        ("{list: [{key: 1}]}", "{list.0.key: 2}"),
        ("{a: {list: [1]}}", "{'a.list[0]': 2}"),
        ("{a: {list: [1]}}", "{a: {'list[0]': 2}}"),
        ("{list: [{key: 1}]}", "{list: {0: {key: 2}}}"),
        ("{list: [1]}", "{list: {'[0]': << cluster.name >>}}"),
        ("{list: << shared.hosts >>}", "{list: {0: b}}"),
    ],
)
def test_an_index_into_a_lower_list_is_refused(lower, higher):
    assert "lists are replaced whole" in about_override(lower, higher)


@pytest.mark.parametrize(
    ("lower", "higher"),
    [
        ("{tcp: {1883: a}}", "{tcp: {8883: b}}"),
        ("{list: [1], tcp: {1: a}}", "{list: {name: b}}"),
        ("{list: [1], tcp: {1: a}}", "{list: {}}"),
        ("{'servers[0].url': a}", "{'servers[0].url': b, 'servers[1].url': c}"),
    ],
)
def test_a_key_that_only_looks_like_an_index_does_not(lower, higher):
    assert not about_override(lower, higher)


def test_an_index_is_refused_in_shared_and_over_a_file():
    shared = "shared: {hosts: [a]}\nclusters: {a: {shared: {hosts: {0: b}}}}"
    assert "gitopsmith.yaml:2:32: error: this map replaces the list" in complaints(shared)
    over_file = "services: {app: {valuesFiles: [v], values: {'hosts[0]': b}}}"
    assert "hosts[0] is one key here" in complaints(over_file, {"v": "hosts: [a]"})


@pytest.mark.parametrize("null", ["source: {helm: null}", "destination: null", "sources: null"])
def test_a_null_that_argocd_cannot_take_does_not_stop_fleet(tmp_path, null):
    root = spec(tmp_path, f"services: {{app: {{values: {{a: 1}}, argocd: {{{null}}}}}}}")
    assert "cannot be null" in refusal(root, "generate", "--engine", "argocd")
    run("generate", "-f", root, "--engine", "fleet")
