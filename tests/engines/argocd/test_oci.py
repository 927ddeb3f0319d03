"""The lab skips OCI charts. So a registry is started inside it, and Argo CD is asked directly."""

import json
import shutil
import sys

from support import ROOT, copy_case, edit, run, write
from support.deployed import ECHO, echoed
from support.tools import argocd_lab

# The lab has a network of its own, where this port is always free.
ASK = """
    import json, os, sys, urllib.request
    from pathlib import Path

    tests, scratch = sys.argv[1], Path(sys.argv[2])
    sys.path.insert(0, tests)
    from support.servers import ChartServer

    with ChartServer(scratch / "server", port=5443) as server:
        server.publish(scratch / "cache")
        for name in ("dev", "prod"):
            url = f"{os.environ['LAB_API']}/api/v1/applications/sources-from-oci-{name}/manifests"
            try:
                (scratch / name).write_bytes(urllib.request.urlopen(url).read())
            except urllib.error.HTTPError as failure:
                sys.exit(failure.read())
"""


def test_argo_cd_renders_an_oci_chart_with_its_values(tmp_path):
    repo = copy_case("sources", tmp_path)
    edit(repo / "gitopsmith.yaml", "registry.example.com", "localhost:5443")
    run("generate", "-f", repo, "--engine", "argocd")
    shutil.copytree(ECHO, tmp_path / "cache")
    metadata = "{apiVersion: v2, name: cache, version: 1.2.3}"
    write(tmp_path, {"cache/Chart.yaml": metadata, "ask.py": ASK})
    trust = f"SSL_CERT_FILE={tmp_path}/server/cert.pem"
    ask = f"{sys.executable} {tmp_path}/ask.py {ROOT}/tests {tmp_path}"
    url = "https://git.example.com/acme/sources.git"
    argocd_lab(repo, url, ["dev", "prod"], "--env", trust, "--exec", ask)
    answers = (json.loads((tmp_path / name).read_text())["manifests"] for name in ("dev", "prod"))
    values = [echoed(list(map(json.loads, manifests))) for manifests in answers]
    assert values == [{"size": "007"}, {"size": "007", "replicas": 3}]
