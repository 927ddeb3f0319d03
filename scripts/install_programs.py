"""Install the outside programs that the tests use, for scripts/test.

What cannot be installed is reported, and its tests skip. Where CI is set, it ends the run.
"""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
# Each has a folder of its own, so that a platform with no build of one still gets the others.
FROM_CONDA_FORGE = {
    # Argo CD 3.4 ships Helm 3, and Fleet 0.16 embeds Helm 4.
    "helm3": "kubernetes-helm<4 kustomize openssl",
    "helm4": "kubernetes-helm=4.2.0",
    "lab": "argocd-cli=3.4.3 kubernetes-server kubernetes-client etcd redis-server",
    "node": "nodejs=24 actionlint",
}


def from_conda_forge(folder, packages):
    import rattler  # here, since not every platform has a build of it

    host = rattler.VirtualPackage.detect()
    records = asyncio.run(rattler.solve(["conda-forge"], packages.split(), virtual_packages=host))
    asyncio.run(rattler.install(records, folder, show_progress=False))


def from_npm(folder, package):
    node = TOOLS / "node/bin"
    env = os.environ | {"PATH": os.pathsep.join([str(node), os.environ["PATH"]])}
    flags = ["--loglevel=error", "--ignore-scripts", "--prefix", folder]
    run(node / "npm", "install", *flags, package, env=env)


def from_debian(_, package):
    sudo = ["sudo", "--non-interactive"] if os.geteuid() else []
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    run(*apt, "update")
    run(*apt, "install", "-y", package)


def run(*command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)


def install(name, source, packages):
    folder = TOOLS / name
    stamp = folder / "installed"
    if stamp.exists() and stamp.read_text().strip() == packages:
        return
    print(f"Installing {packages}", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    try:
        source(folder, packages)
    except Exception as failure:  # rattler's errors share no other base
        shutil.rmtree(folder, ignore_errors=True)
        if os.environ.get("CI"):
            raise
        reason = " ".join(str(failure).split())[:200]
        print(f"Could not install {name}, so its tests will be skipped: {reason}", file=sys.stderr)
    else:
        if folder.exists():  # apt makes none
            stamp.write_text(packages)


for name, packages in FROM_CONDA_FORGE.items():
    install(name, from_conda_forge, packages)
for version in os.environ["ARGOCD_VERSIONS"].split():
    install(f"argocd-{version}", from_conda_forge, f"argocd-cli={version}")
install("renovate-44.121.2", from_npm, "renovate@44.121.2")
if not shutil.which("git"):
    install("git", from_conda_forge, "git")
if not shutil.which("chromium"):
    install("chromium", from_debian, "chromium")  # conda-forge has none
