"""How a failed sync is tried again.

A sync that is retrying keeps its commit, so a fix that is pushed meanwhile waits for the last try.
Hence few tries: Argo CD waits 20, 40, 80, 160 and 180 seconds before them.
"""

from gitopsmith.base.trees import Map

_BACKOFF = {"duration": "10s", "factor": 2, "maxDuration": "3m"}


def retry_policy(in_set: bool, is_automated: bool = True) -> Map:
    if not in_set:
        # These are applied as written, and the CRD refuses `refresh` before Argo CD 3.2.
        return {"limit": 4, "backoff": _BACKOFF}
    # Sets cannot order their Applications, so one that is too early needs more time.
    policy = {"limit": 5, "backoff": _BACKOFF}
    # `refresh` gives each try the latest commit, which a sync by hand must not get unasked.
    # In a set's patch, a version that does not know the field ignores it.
    return policy | {"refresh": True} if is_automated else policy
