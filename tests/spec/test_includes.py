"""An `include` glob that matches nothing."""

from support.preview import refusal, spec, text


def test_it_is_refused_only_if_files_have_the_other_suffix(tmp_path):
    root = spec(tmp_path, "include: [more/*.yaml]")
    assert "app" in text(root, "show")
    spec(tmp_path, "include: [more/*.yaml]", {"more/db.yml": "services: {db: }"})
    assert "write more/*.yml" in refusal(root, "show")
