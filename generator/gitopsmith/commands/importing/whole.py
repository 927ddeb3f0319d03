"""A repo that gitopsmith generated installs a service in parts. This makes them one again."""

import posixpath
from collections import defaultdict
from dataclasses import replace

from gitopsmith.base.trees import add_to, find, rebuilt
from gitopsmith.commands.importing.model import Data, ImportedPart, ImportedRelease, Written
from gitopsmith.commands.importing.objects import generated_part, rendered
from gitopsmith.engines.parts import SUFFIXES
from gitopsmith.kube import gotemplate

_WAVE = ("argocd", "metadata", "annotations", "argocd.argoproj.io/sync-wave")


def joined(units: list[ImportedRelease]) -> list[ImportedRelease]:
    """The same list if there are no such parts."""
    parts = {id(each): found for each in units if (found := _as_part(each))}
    if not parts:
        return units
    renamed = _whole_services(units, parts)
    families: dict[tuple[str, str], dict[str, ImportedRelease]] = defaultdict(dict)
    for each in units:
        kind = parts[id(each)][1] if id(each) in parts else "chart"
        family = families[renamed.get(each.service, each.service), each.entry]
        if family.setdefault(kind, each) is not each:
            return units
    ends = _last_waves(families)

    whole = []
    for (service, entry), family in families.items():
        own = {kind: parts[id(each)][2] for kind, each in family.items() if kind != "chart"}
        unit = _with_parts(family, own)
        needs = [renamed.get(x, x) for each in family.values() for x in _needs(each)]
        needs += ends[entry, min(map(_wave, family.values())) - 1]  # all that waves tell
        settings = _without_order(unit.settings)
        if needs := [name for name in dict.fromkeys(needs) if name != service]:
            settings["dependsOn"] = needs
        whole.append(replace(unit, service=service, settings=settings))
    return whole


def _last_waves(
    families: dict[tuple[str, str], dict[str, ImportedRelease]],
) -> dict[tuple[str, int], list[str]]:
    """By entry and wave, the services whose last part is in that wave."""
    ends: dict[tuple[str, int], list[str]] = defaultdict(list)
    for (service, entry), family in families.items():
        ends[entry, max(map(_wave, family.values()))].append(service)
    return ends


def _whole_services(
    units: list[ImportedRelease], parts: dict[int, tuple[str, str, ImportedPart]]
) -> dict[str, str]:
    """The name of the whole service, by the name under which each piece of it was imported."""
    by_release = {_release(x, ""): x.service for x in units if id(x) not in parts}
    renamed: dict[str, str] = {}
    for each in units:
        if id(each) in parts:
            service, kind, _ = parts[id(each)]
            renamed[each.service] = service
            renamed[by_release.get(_release(each, SUFFIXES[kind]), service)] = service
    return renamed


def _as_part(unit: ImportedRelease) -> tuple[str, str, ImportedPart] | None:
    folder = unit.chart_folder
    if not (folder and generated_part({"Chart.yaml": unit.files[f"{folder}/Chart.yaml"]})):
        return None
    chart = {posixpath.relpath(path, folder): data for path, data in unit.files.items()}
    leaves: list[object] = []
    rebuilt(unit.values, leaves.append)
    live = [each for each in leaves if isinstance(each, Written)]
    try:
        objects = rendered(chart, unit.values)
    except gotemplate.Failure:
        return None
    objects = rebuilt(objects, lambda text: Written(text) if text in live else text)
    found = generated_part(chart)
    return found and (*found, ImportedPart(unit.name, unit.settings["release"], objects))


def _release(unit: ImportedRelease, suffix: str) -> tuple[str, str, str]:
    release = unit.settings.get("release", unit.service).removesuffix(suffix)
    return unit.entry, unit.settings["namespace"], release


def _needs(unit: ImportedRelease) -> list[str]:
    return list(unit.settings.get("dependsOn", ()))


def _wave(unit: ImportedRelease) -> int:
    text = str(find(unit.settings, _WAVE))
    return int(text) if text.isdecimal() else 0


def _without_order(settings: Data) -> Data:
    rest = {key: item for key, item in settings.items() if key != "dependsOn"}
    return _dropped(rest, _WAVE)


def _dropped(data: Data, path: tuple[str, ...]) -> Data:
    """Without an entry, and without the maps that held nothing else."""
    key, *rest = path
    if key not in data:
        return data
    inner = _dropped(data[key], tuple(rest)) if rest else None
    return data | {key: inner} if inner else {x: item for x, item in data.items() if x != key}


def _with_parts(
    family: dict[str, ImportedRelease], parts: dict[str, ImportedPart]
) -> ImportedRelease:
    kind = "chart" if "chart" in family else max(family, key=list(SUFFIXES).index)
    main = family[kind]
    settings = dict(main.settings)
    if kind != "chart":
        del settings["chart"]
        settings["release"] = settings["release"].removesuffix(SUFFIXES[kind])
        main = replace(main, values={}, files={}, layers=[], as_written=None)
    if parts and (labels := find(settings, ("fleet", "labels"))):  # only these reach every part
        settings = _dropped(settings, ("fleet", "labels")) | {"labels": labels}
    if "secrets" in parts:
        settings["secrets"] = _secrets(parts["secrets"].objects[0])
    caveats = [text for each in family.values() for text in each.caveats]
    return replace(main, settings=settings, parts=parts, caveats=caveats)


def _secrets(body: Data) -> Data:
    """The setting that makes this ExternalSecret."""
    secrets = {"name": body["metadata"]["name"]}
    if body["apiVersion"] != "external-secrets.io/v1":
        secrets["apiVersion"] = body["apiVersion"]
    spec = _dropped(body["spec"], ("target", "name"))
    store = spec.get("secretStoreRef", {})
    if store.get("kind") == "ClusterSecretStore":
        secrets["store"] = store["name"]
        spec = add_to(spec, {"secretStoreRef": None})
    data = spec.get("data", [])
    if data and all(_is_plain_key(each) for each in data):
        remotes = {each["secretKey"]: each["remoteRef"] for each in data}
        secrets["keys"] = {key: x if "property" in x else x["key"] for key, x in remotes.items()}
        spec = add_to(spec, {"data": None})
    return secrets | ({"spec": spec} if spec else {})


def _is_plain_key(entry: Data) -> bool:
    is_plain = entry.keys() == {"secretKey", "remoteRef"}
    return is_plain and entry["remoteRef"].keys() <= {"key", "property"}
