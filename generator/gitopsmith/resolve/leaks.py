"""Warn about what looks like a real password, token or private key, without printing it."""

from gitopsmith import meter
from gitopsmith.errors import Problems
from gitopsmith.places import File, Place
from gitopsmith.secrecy.signs import PUBLIC, entry_names, is_password, looks_secret
from gitopsmith.yaml.read import Node
from gitopsmith.yaml.tags import OF_FILES

SILENCER = "gitopsmith: allow-secret"

_HELP = f"""keep it in a secret store, and give the chart the Secret's name, << service.secret >>:
          secrets: {{store: STORE, keys: {{KEY: path/in/store}}}}
        if it is no secret, add this comment to its line: # {SILENCER}"""


class Leaks:
    """Looks at each map and list once, however many layers and clusters use it."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._seen: set[Node] = set()
        self._tags: dict[Node, tuple[tuple[Node, ...], str]] = {}  # the keys and the name of each

    def check(self, node: Node, keys: tuple[Node, ...] = (), name: str = "") -> None:
        """`keys` lead to the node, and `name` says what it holds."""
        if node in self._seen or name == PUBLIC:
            return
        if isinstance(node.data, list):
            self._seen.add(node)
            for item in node.data:
                self.check(item, keys)
        elif isinstance(node.data, dict):
            self._seen.add(node)
            for key, holds in entry_names(node, name).items():
                self.check(node.data[key], (*keys, node.keys[key]), holds)
        elif node.tag in OF_FILES:
            self._tags[node] = keys, name
        elif what := looks_secret(name, node.text):
            self._seen.add(node)  # only now, since an alias may give it a more telling name
            self._flag(node, keys, name, what)

    def check_file(self, text: Node, tag: Node) -> None:
        """As if the text stood in place of its tag."""
        keys, name = self._tags.get(tag, ((), ""))
        meter.charge(len(text.text) // 8, tag)
        self.check(text, (*keys, tag), name)

    def _flag(self, node: Node, keys: tuple[Node, ...], name: str, what: str) -> None:
        if is_password(name, node.text):
            node.file.passwords.add((node.line, node.column))
        if not any(map(_is_silenced, (*keys, node))):
            # A file without lines, so that the message quotes none.
            file = File(node.file.name)
            file.lines = []
            message = f"{name or 'this value'} looks like {what}, and would be in git"
            self._problems.warn(message, Place(file, node.line, node.column), _HELP)


def _is_silenced(node: Node) -> bool:
    """By a comment on its line, or on a line of its own above."""
    *above, own = node.file.lines[max(node.line - 2, 0) : node.line] or [""]
    comments = [line for line in above if line.lstrip().startswith("#")]
    return any(SILENCER in comment for comment in (*comments, own.partition("#")[2]))
