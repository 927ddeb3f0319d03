"""Our reader and our writer, against Go's, through Helm and kubectl."""

import json
import random
import subprocess

import pytest
import yaml

from gitopsmith.base.yaml.write import dump
from gitopsmith.problems.documents import read_document
from gitopsmith.problems.problem import Problems
from support.deployed import ECHO, echoed, exactly
from support.random_specs import Dice, awkward
from support.tools import HELM

BOTH = pytest.mark.parametrize("helm", [3, 4])


def through_helm(text, helm):
    command = [HELM[helm] / "helm", "template", ECHO, "--values", "-"]
    output = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    return echoed([yaml.load(output, yaml.CSafeLoader)])


def number_like(rng):
    return "".join(rng.choices("0011789..__eExXob+-", k=rng.randint(1, 6)))


def strings():
    rng = Dice(0)
    return sorted({make(rng) for make in (awkward, number_like) for _ in range(2500)})


@BOTH
def test_every_string_comes_back_from_helm_as_value_and_as_key(helm):
    data = {"list": strings(), "map": {text: [text] for text in strings()}}
    assert through_helm(dump(data), helm) == data


def test_every_string_comes_back_from_kubectl(tmp_path):
    data = {f"k{index}": text for index, text in enumerate(strings())}
    body = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data}
    (tmp_path / "a.yaml").write_text(dump(body))
    command = ["kubectl", "label", "--local", "-f", tmp_path / "a.yaml", "a=b", "-o", "json"]
    assert json.loads(subprocess.check_output(command))["data"] == data


def test_every_string_comes_back_from_our_own_reader():
    data = {text: text for text in strings()}
    assert read_document(dump(data).encode(), "a", Problems()).plain() == data


@BOTH
def test_a_bare_scalar_means_what_it_means_to_helm(helm):
    rng = random.Random(1)
    words = ["y", "N", "yes", "oN", "Off", "NULL", "~", "2001-01-01", "12:30", "9007199254740992"]
    scalars = sorted({number_like(rng) for _ in range(3000)} - {"-"}) + words
    text = "x:\n" + "".join(f"- {scalar}\n" for scalar in scalars)
    ours = read_document(text.encode(), "a", Problems()).plain()["x"]
    for scalar, mine, theirs in zip(scalars, ours, through_helm(text, helm)["x"], strict=True):
        both_numbers = {type(mine), type(theirs)} <= {int, float}
        assert float(mine) == float(theirs) if both_numbers else exactly(mine) == exactly(theirs), (
            scalar
        )
