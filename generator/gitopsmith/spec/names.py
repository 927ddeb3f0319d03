"""The names and addresses that a spec may hold."""

from gitopsmith.spec.shape import MapOf, Text


def _dns(longest: int, dots: bool = False) -> Text:
    word = "[a-z0-9]([a-z0-9-]*[a-z0-9])?"
    pattern = f"(?=.{{1,{longest}}}$){word}"
    allowed = "lowercase letters, digits"
    if dots:
        pattern += rf"(\.{word})*"
        allowed += ", dots"
    rule = f"use at most {longest} {allowed} and inner hyphens"
    return Text("", pattern, rule)


DNS_LABEL = _dns(63)
RELEASE = _dns(53, dots=True)
OBJECT_NAME = _dns(253, dots=True)
_LABEL_WORD = "[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_LABEL_RULE = "a label has at most 63 letters, digits and inner - _ ."
LABEL_KEY = Text("", f"([a-z0-9.-]{{1,253}}/)?{_LABEL_WORD}", _LABEL_RULE)
LABEL_VALUE = Text("", f"({_LABEL_WORD})?", _LABEL_RULE)
LABELS = MapOf("", LABEL_VALUE, LABEL_KEY)
DATA_KEY = Text("", "[A-Za-z0-9_.-]{1,253}", "a Secret's keys hold letters, digits and - _ .")
CLUSTER_NAME = _dns(63, dots=True)
GROUP_NAME = Text("", "[a-z0-9][a-z0-9_.-]{0,62}", "use lowercase letters, digits and - _ .")

# Nothing that reaches git or helm may start with a hyphen, and no address may hold a password.
ADDRESS = r"(?![^/]*:[^/]*@)[A-Za-z0-9\[][^\s<>?#\\]*"
NO_PASSWORD = "with no password in it: name a Secret in project.credentials"
GIT_URL = Text(
    "",
    rf"(https?://|ssh://|git://|[\w][\w.-]*@){ADDRESS}",
    f"write it like https://host/org/repo.git or git@host:org/repo.git, {NO_PASSWORD}",
)
CHART_REPO = Text(
    "", rf"(https?|oci)://{ADDRESS}", f"it starts with https:// or oci://, {NO_PASSWORD}"
)
KUBERNETES = Text(
    "Its version of Kubernetes, for `check` and `render`.",
    r"v?1\.\d{1,3}(\.\d{1,3}([-+][\w.+-]+)?)?",
    'write it like "1.33"',
)
GIT_REF = Text("", r"\w[\w./+@-]*", "name a branch, tag or commit")
