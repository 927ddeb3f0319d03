from gitopsmith.analysis.versions.slots import (
    CHART_VERSION_KEYS,
    engine_images,
    engine_parameters,
    object_versions,
    versions,
)

__all__ = [
    "CHART_VERSION_KEYS",
    "engine_images",
    "engine_parameters",
    "object_versions",
    "versions",
]
