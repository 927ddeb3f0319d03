"""The diff of two trees."""

from operator import eq

import pytest

from gitopsmith.base.differences import TreeDiff


def are_maps(old, new):
    return isinstance(old, dict) and isinstance(new, dict)


@pytest.mark.parametrize(
    ("old", "new", "paths"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1}}, []),
        ({"a": {"b": 1, "c": 1}}, {"a": {"b": 2, "c": 1}}, [("a", "b")]),
        ({"gone": None}, {"new": None}, [("new",), ("gone",)]),
        ({"a": [1, 2]}, {"a": [1, 3]}, [("a",)]),
        ({}, [], [()]),
    ],
)
def test_it_gives_the_smallest_parts_that_differ(old, new, paths):
    assert TreeDiff(are_maps, eq).paths(old, new) == paths


def test_a_part_that_stands_twice_differs_at_both_paths():
    old, new = {"x": 1}, {"x": 2}
    paths = TreeDiff(are_maps, eq).paths({"a": old, "b": old}, {"a": new, "b": new})
    assert paths == [("a", "x"), ("b", "x")]
