"""The setting `chart`: its forms, the files of a local one, and its exact version."""

from collections.abc import Mapping

from gitopsmith.base.ranges import Release, exact_release
from gitopsmith.problems.problem import Memo, error, some
from gitopsmith.resolve.folders import Folders, LocalChart
from gitopsmith.resolve.value import Value
from gitopsmith.spec.model import Spec

# For each form of chart: the keys that it needs, and the others that it may have.
_CHART_KEYS = {
    "repo": (("repo", "name", "version"), ()),
    "git": (("git", "ref"), ("path",)),
    "path": (("path",), ("ref",)),
    "url": (("url",), ()),
}


class ChartReader:
    """Reads each local chart once. `chart` is a checked setting, and `given` has its places."""

    def __init__(self, spec: Spec, folders: Folders) -> None:
        self._spec, self._folders = spec, folders
        self._once = Memo()

    def local(self, chart: dict[str, str], given: Value) -> LocalChart | None:
        """Check a chart of any form, and read it if it lies in this repo."""
        if _checked_form(chart, given) != "path":
            return None
        path = chart["path"]
        if "ref" not in chart:
            return self._once(("chart", path), self._folders.chart, path, given.at("path").place)
        from gitopsmith.resolve.pins import pinned_chart  # most specs never start git

        key = "pin", path, chart["ref"]
        return self._once(key, pinned_chart, self._spec, path, chart["ref"], given.at("ref").place)

    def release(self, chart: dict[str, str], given: Value) -> Release | None:
        """The numbers of a chart's version. None if no exact one is known without a download."""
        if local := self.local(chart, given):
            # In a Chart.yaml, Helm takes 1.2 for 1.2.0.
            spellings = (local.version + zeros for zeros in ("", ".0", ".0.0"))
            return next(filter(None, map(exact_release, spellings)), None)
        return exact_release(chart.get("version", ""))


def chart_form(keys: Mapping[str, object]) -> str | None:
    """A chart's form: `repo`, `git`, `url` or `path`. None for a lone version or ref."""
    if "git" in keys:
        return "git"
    if "repo" in keys or "name" in keys:
        return "repo"
    return next((form for form in ("url", "path") if form in keys), None)


def _checked_form(chart: dict[str, str], value: Value) -> str:
    form = chart_form(chart)
    help = "a chart is {repo, name, version}, {git, path, ref} or {path}"
    if form is None:
        raise error("this chart does not say where it comes from", value.place, help)
    needed, optional = _CHART_KEYS[form]
    if missing := [key for key in needed if key not in chart]:
        raise error(f"this chart needs {some(missing)}", value.place, help)
    for key in chart:
        if key not in needed + optional:
            raise error(f"a chart with `{form}` has no {key}", value.at(key).place, help)
    if form == "repo" and "/" in chart["name"] and not chart["repo"].startswith("oci://"):
        help = f"write {chart['name'].rpartition('/')[2]}, without your alias for the repo"
        raise error("a chart's name has no slash", value.at("name").place, help)
    if form == "git" and {"..", ""} & set(chart.get("path", ".").rstrip("/").split("/")):
        raise error("this path must stay inside the chart's repo", value.at("path").place)
    return form
