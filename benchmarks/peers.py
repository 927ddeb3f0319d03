"""The peers: how each is installed, and the workload in its own terms."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.tool import Tool, read_yaml
from benchmarks.workload import ENVIRONMENTS, SHARED, Results, Workload, as_yaml, own_shared, values

HOME = Path(__file__).resolve().parent.parent / ".tools" / "peers"

_KAPITAN_COMPONENT = """\
from kapitan.inputs.kadet import inventory


def main():
    return inventory().parameters.services.to_dict()
"""


def helmfile() -> str:
    return _installed("helmfile", "helmfile=1.5.2", from_conda_forge=True)


def install() -> list[Tool]:
    program = helmfile()
    kapitan = _installed("kapitan", "kapitan==0.36.3", "rapidyaml")
    fly = _installed("make-argocd-fly", "make-argocd-fly==0.4.8")
    return [
        Tool(
            "helmfile 1.5.2",
            [
                *(program, "--quiet", "--helm-binary", str(Path(program).with_name("helm"))),
                *("write-values", "--skip-deps", "--output-file-template"),
                "out/{{ .Release.Namespace }}/{{ .Release.Name }}.yaml",
            ],
            _helmfile_files,
            lambda root: _results(root / "out", "*/*.yaml"),
        ),
        Tool(
            "kapitan 0.36.3",
            [kapitan, "compile", "--quiet", "--parallelism", "1", "--yaml-use-rapidyaml"],
            _kapitan_files,
            lambda root: _results(root / "compiled", "*/*.yaml"),
        ),
        Tool(
            "make-argocd-fly 0.4.8",
            [fly, "--skip-latest-version-check", "--loglevel", "ERROR"],
            _fly_files,
            lambda root: _results(root / "output", "*/*/values.yml"),
        ),
    ]


def _installed(program: str, *packages: str, from_conda_forge: bool = False) -> str:
    prefix, wanted = HOME / program, " ".join(packages)
    stamp = prefix / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {wanted}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        HOME.mkdir(parents=True, exist_ok=True)
        if from_conda_forge:
            conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
            if conda is None:
                raise SystemExit("The benchmark needs micromamba, mamba or conda on PATH.")
            command = [conda, "create", "--yes", "--prefix", str(prefix)]
            command += ["--override-channels", "--channel", "conda-forge"]
        else:
            subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
            command = [str(prefix / "bin" / "pip"), "install"]
        subprocess.run([*command, "--quiet", *packages], check=True, stdout=sys.stderr)
        stamp.write_text(wanted)
    return str(prefix / "bin" / program)


def _results(folder: Path, pattern: str) -> Results:
    """Every peer writes CLUSTER/SERVICE, as a file or as a folder."""
    results = {}
    for path in folder.glob(pattern):
        cluster, service, *_ = path.relative_to(folder).with_suffix("").parts
        results[cluster, service] = read_yaml(path)
    return results


def _helmfile_files(work: Workload) -> dict[str, str]:
    """A sub-helmfile for each cluster: one state with all releases is many times slower."""
    releases = "releases:\n"
    for name in work.services:
        base = values(name, "@.Values.{}@".format)
        release = {"name": name, "namespace": "@.Values.cluster@", "chart": "./chart"}
        text = as_yaml([release | {"values": [base]}]).replace("'", "")
        # Left bare, an action keeps the type of what it prints.
        text = text.replace("@.", "{{ .").replace("@", " }}")
        override = f'{{{{- with index .Values.overrides "{name}" }}}}'
        releases += f"{text}{override}\n  - {{{{ toJson . }}}}\n{{{{- end }}}}\n"
    overrides = {name: work.overrides(name) for name in work.services}
    states = []
    for cluster, environment in work.clusters.items():
        changed = {name: each[cluster] for name, each in overrides.items() if cluster in each}
        own = own_shared(cluster) | {"cluster": cluster, "overrides": changed}
        layers = [SHARED, ENVIRONMENTS[environment], own]
        states.append({"path": "releases.yaml.gotmpl", "values": layers})
    return {
        "helmfile.yaml": as_yaml({"helmfiles": states}),
        "releases.yaml.gotmpl": releases,
        "chart/Chart.yaml": as_yaml({"apiVersion": "v2", "name": "chart", "version": "1.0.0"}),
    }


def _kapitan_files(work: Workload) -> dict[str, str]:
    """A target for each cluster, where one component writes all of the services."""
    step = {"input_type": "kadet", "input_paths": ["component"], "output_path": "."}
    services = {name: values(name, "${{{}}}".format) for name in work.services}
    common = SHARED | {"services": services, "kapitan": {"compile": [step]}}
    files = {
        "component/__init__.py": _KAPITAN_COMPONENT,
        "inventory/classes/common.yml": as_yaml({"parameters": common}),
    }
    for name, shared in ENVIRONMENTS.items():
        files[f"inventory/classes/{name}.yml"] = as_yaml({"parameters": shared})
    overrides = {name: work.overrides(name) for name in work.services}
    for cluster, environment in work.clusters.items():
        own = {name: each[cluster] for name, each in overrides.items() if cluster in each}
        parameters = own_shared(cluster) | {"services": own}
        parameters["kapitan"] = {"vars": {"target": cluster}}
        target = {"classes": ["common", environment], "parameters": parameters}
        files[f"inventory/targets/{cluster}.yml"] = as_yaml(target)
    return files


def _fly_files(work: Workload) -> dict[str, str]:
    """Generic applications, whose templates are written as they render, without parsing."""
    files = {}
    overrides = {name: work.overrides(name) for name in work.services}
    for name in work.services:
        base = values(name, "{{{{ {} }}}}".format)
        limits = base["resources"]["limits"]
        limits["memory"] = f'{{{{ resources.limits.memory or "{limits["memory"]}" }}}}'
        files[f"source/{name}/values.yml.j2"] = as_yaml(base).replace("'", "")
    environments = {
        cluster: {
            "vars": ENVIRONMENTS[environment] | own_shared(cluster),
            "apps": {
                name: {"vars": each[cluster]} if cluster in each else {}
                for name, each in overrides.items()
            },
        }
        for cluster, environment in work.clusters.items()
    }
    shared = SHARED | {"resources": {"limits": {"memory": ""}}}
    config = {"params": {"app_type": "generic"}, "vars": shared, "envs": environments}
    return files | {"config/config.yml": as_yaml(config)}
