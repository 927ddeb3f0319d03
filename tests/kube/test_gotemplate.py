"""The evaluator gives what Go gives, with `helm template` as the witness."""

import base64
import json
import re
import subprocess
import time

import pytest

from gitopsmith.kube.gotemplate import Dialect, TemplateError, Unsupported, decoded, render
from gitopsmith.kube.gotemplate.functions import SPRIG
from gitopsmith.kube.gotemplate.values import StringMap
from support import write

DATA = {
    "s": "Héllo wörld",
    "odd": 'a"b\\c\n<d>&\t\x01\u2028',
    "name": "prod-eu-1",
    "five": 5,
    "numbers": [12345678, 123456, 1000000, 0.5, 0.00001, 1e21, -2.5, 0, 1e-7],
    "good": True,
    "bad": False,
    "none": None,
    "items": ["b", "a", "b", ""],
    "map": {"z": 1, "a": {"deep": [1, "x", None]}, "a.b/c": "odd"},
}
ACTIONS = r"""
.s ; .five ; .numbers ; .map ; .good ; $.map.a.deep ; (.map).z ; 1.5 ; -3 ; "a\tb\u00e9\x41\101"
"{{" ; `}}` ; toJson .numbers ; toJson .odd ; toRawJson .odd ; mustToJson .map ; toJson .none
and 1 0 (fail "x") ; or "" .s ; 1 | and 2 ; not .items ; eq .five 5.0 ; eq .s "a" .s ; ne 1 2
eq .none "x" ; lt 1 2 ; le 2 2 ; gt "b" "a" ; ge 1.5 2.5 ; len .s ; len .map ; index .items 1
index .map "a.b/c" ; index .map "no" | toJson ; index .map "a" "deep" 1 ; print 1 2 "a" 3 .none
println 1 "a" ; printf "%s-%d-%v-%q-%t-%%" .s 3 .five .odd true ; printf "%d %s" .five 1
printf "%03d|%-5s|%5s|%.2f|%.2s" 7 "a" "b" 1.234 .s ; printf "%s" ; printf "a" 1 ; printf "%s" .none
default "d" .bad ; .s | default "d" ; .absent | default 1 ; empty .none ; coalesce "" 0 "x"
ternary "a" "b" .bad ; kindOf .five ; kindOf .none ; kindIs "map" .map ; toString .items
quote .odd 1 .none ; squote .s ; cat "a" 1 .none ; lower .s ; upper "straße" ; title "ab-cd e_f"
trim " a \n" ; trimAll "-" "-a-" ; trimPrefix "prod-" .name ; trimSuffix "-1" .name
hasPrefix "p" .name ; hasSuffix "p" .name ; contains "eu" .name ; trunc 3 .s ; trunc -4 .name
trunc 99 .name ; substr 1 3 .name ; substr 5 99 .name ; replace "-" "_" .name ; repeat 2 "ab"
indent 2 "a\nb" ; nindent 2 "a\n" ; join "," .numbers ; join "," .map.a.deep ; splitList "-" .name
(split "-" .name)._1 ; index (split "-" .name) "x" | quote ; base "a/b/" ; base "" ; dir "a/b/c"
dir "a" ; clean "a/../b/" ; ext "a.b/c.yaml" ; regexMatch "^p.*[0-9]$" .name ; regexFind "e." .name
regexReplaceAll "([a-z]+)-" .name "${1}_$1x$$" ; regexReplaceAll "o*" .name "."
regexReplaceAllLiteral "-" .name "$1" ; regexMatch "a$" "a\n" ; fromJson "{\"a\":12345678}"
b64enc .s ; b64dec "YQ==" ; sha1sum .s ; sha256sum .s ; int "12" ; int64 2.9 ; int "x" ; atoi "08"
add 1 .five "2" ; add1 1 ; sub 1 3 ; mul 2 3 ; div -7 2 ; mod -7 2 ; max 1 .five ; min 1 2
list 1 "a" ; until 3 ; first .items ; last .items ; append .items 1 ; prepend .items 1
concat .items .items ; reverse .items ; compact .items ; uniq .items ; sortAlpha .items
has "a" .items ; has 5 (list .five) ; dict "a" 1 "b" ; get .map "no" | quote ; hasKey .map "z"
dig "map" "a" "no" "d" . ; dig "map" "z" "d" . ; set (dict) "a" 1 ; unset (deepCopy .map) "a"
keys .map | sortAlpha ; pick .map "z" "no" ; omit .map "z"
merge (dict "a" 0 "b" 1 "m" (dict "x" 1)) (dict "a" 2 "b" 2 "c" false "m" (dict "x" 2 "y" 2))
mergeOverwrite (dict "a" 1 "m" (dict "x" 1 "y" 1)) (dict "a" 0 "m" (dict "x" ""))
"""
TEMPLATES = [
    *(f"{{{{ {action} }}}}" for action in re.split(" ; |\n", ACTIONS.strip())),
    "a \n{{- 1 -}}\n b {{-1}} {{/* c */}} {{- /* }} */ -}} d }} {",
    "{{ if .bad }}a{{ else if .none }}b{{ else }}c{{ end }}",
    "{{ with .none }}a{{ else with .map }}{{ .z }}{{ $.five }}{{ end }}",
    "{{ range $k, $v := .map }}{{ $k }}={{ $v }};{{ end }}{{ range .none }}a{{ else }}b{{ end }}",
    "{{ range $i, $e := .items }}{{ if eq $i 0 }}{{ continue }}{{ end }}{{ . }}"
    '{{ if eq $e "b" }}{{ break }}{{ end }}{{ end }}{{ range $n := 3 }}{{ $n }}{{ end }}',
    "{{ $a := 1 }}{{ if true }}{{ $a = 2 }}{{ $a := 3 }}{{ $a }}{{ end }}{{ $a }}",
    "{{ with $m := .map }}{{ $m.z }}{{ end }}{{ .s\n | upper }}",
]
FAILURES = [
    ("{{ secret 1 }}", "undefined"),
    ("{{ $labels.x }}", "undefined"),
    ('{{ template "x" . }}', "undefined"),
    ("{{ if 1 }}", "syntax"),
    ("{{ end }}", "syntax"),
    ("{{ .map.a-b }}", "syntax"),
    ("{{ .s ", "syntax"),
    ("{{ }}", "syntax"),
    ("{{ default 'ab' .s }}", "syntax"),
    ("{{ eq .five 5 }}", ""),
    ("{{ upper .five }}", ""),
    ("{{ trunc .five .s }}", ""),
    ("{{ .s.x }}", ""),
    ("{{ .none.x }}", ""),
    ("{{ index .items 9 }}", ""),
    ('{{ hasKey (split "-" .name) "_0" }}', ""),
    ("{{ range .s }}{{ end }}", ""),
]


def helm(folder, templates):
    chart = {
        "Chart.yaml": "{apiVersion: v2, name: witness, version: 1.0.0}",
        "values.yaml": json.dumps({"templates": templates, "data": json.dumps(DATA)}),
        "templates/out.yaml": """
            out:
            {{- range .Values.templates }}
            - "{{ tpl . (fromJson $.Values.data) | b64enc }}"
            {{- end }}
            """,
    }
    command = ["helm", "template", write(folder, chart)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_output_equals_that_of_go(tmp_path):
    done = helm(tmp_path, TEMPLATES)
    assert done.returncode == 0, done.stderr
    printed = [base64.b64decode(text).decode() for text in re.findall('- "(.*)"', done.stdout)]
    ours = {template: render(template, decoded(DATA)) for template in TEMPLATES}
    assert ours == dict(zip(TEMPLATES, printed, strict=True))


def test_every_supported_function_is_compared_with_go():
    supported = {name for name, function in SPRIG.items() if function.run}
    assert supported <= set(re.findall(r"\w+", ACTIONS))


@pytest.mark.parametrize(("template", "kind"), FAILURES)
def test_what_fails_here_fails_in_go(tmp_path, template, kind):
    with pytest.raises(TemplateError) as caught:
        render(template, decoded(DATA))
    assert caught.value.kind == kind
    assert "error calling tpl" in helm(tmp_path, [template]).stderr


def test_a_missing_key_is_no_value_unless_strict():
    assert (
        render("{{ .a }} {{ .a.b }} {{ .m.x }}", {"m": StringMap()})
        == "<no value> " * 2 + "<no value>"
    )
    with pytest.raises(TemplateError) as caught:
        render("ab {{ .typo | default 1 }}", {}, strict=True)
    assert (caught.value.kind, caught.value.name, caught.value.offset) == ("key", "typo", 3)


def test_delimiters_can_be_changed():
    text = '{{ .a }} ${ .a | upper } ${- "}" -} $a'
    assert render(text, {"a": "x"}, Dialect("${", "}")) == "{{ .a }} X}$a"


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{{ uuidv4 }}", "uuidv4 is not supported"),
        ('{{ define "a" }}{{ end }}', "define is not supported"),
        ('{{ printf "%x" 1 }}', "printf %x"),
        ('{{ trunc 1 "é" }}', "trunc is not supported for these values"),
        ("{{ range 99999 }}{{ range 99999 }}{{ end }}{{ end }}", "steps"),
        ('{{ repeat 999999999 "ab" }}', "8 MiB"),
        ('{{ printf "%999999999s" "" }}', "8 MiB"),
        ("{{ range 9999 }}" + "x" * 9999 + "{{ end }}", "8 MiB"),
        ("{{ $l := list }}{{ range 64 }}{{ $l = list $l $l }}{{ end }}", "steps"),
        ('{{ $s := "x" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}', "steps"),
        ('{{ $d := dict }}{{ set $d "d" $d }}', "nested"),
        ("{{ " + "(" * 999 + "1" + ")" * 999 + " }}", "nested"),
        ('{{ regexMatch "(a+)+b" (repeat 50 "a") }}', "too long"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_known_or_is_past_a_limit_is_refused_quickly(template, reason):
    started = time.process_time()
    with pytest.raises(Unsupported, match=reason):
        render(template, {})
    assert time.process_time() - started < 2
