"""What to call the version of a deployment."""

from functools import lru_cache
from typing import NamedTuple

from gitopsmith.documents import read_document
from gitopsmith.errors import Problems
from gitopsmith.resolve.estate import Deployment
from gitopsmith.resolve.folders import LocalChart
from gitopsmith.yaml.write import flow


class Version(NamedTuple):
    """`image` is the value image.tag, which is where most charts take an app's version."""

    chart: str
    image: str = ""

    def __str__(self) -> str:
        return f"{self.chart} ({self.image})" if self.image else self.chart


def version_of(deployment: Deployment) -> Version:
    settings = deployment.settings
    if not (chart := settings.chart):
        return Version("kustomize" if settings.kustomization else "manifests")
    if settings.local_chart:
        version = _local_version(settings.local_chart)
    else:
        version = chart.get("version") or chart.get("ref") or chart["url"].rpartition("/")[2]
    image = deployment.values.data.get("image")
    tag = image.data.get("tag") if image and type(image.data) is dict else None
    if tag is None or tag.data is None:
        return Version(version)
    return Version(version, tag.data if isinstance(tag.data, str) else flow(tag.plain()))


@lru_cache(maxsize=1024)
def _local_version(chart: LocalChart) -> str:
    found = read_document(chart.files["Chart.yaml"], chart.path, Problems()).get("version")
    return found.text if found else "local"
