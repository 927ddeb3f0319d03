"""Refuse the secrets in the files of a local chart or a kustomization, which are copied whole."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from gitopsmith.base.place import File, Place
from gitopsmith.base.yaml.nodes import list_at
from gitopsmith.base.yaml.read import Node
from gitopsmith.kube.kustomization import FilesInMemory, Kustomization
from gitopsmith.problems.documents import readable_documents
from gitopsmith.problems.problem import SECRET, Problems, SecretText
from gitopsmith.problems.secrecy.secret_data import decoded, is_secret_entry
from gitopsmith.problems.secrecy.signs import known_shape
from gitopsmith.resolve.leaks import Leaks, are_allowed, refusal, secret_text
from gitopsmith.spec.mistakes import is_allowed

# Public charts keep made-up keys and passwords in these, and nobody edits a subchart.
_NOT_JUDGED = re.compile(r"^charts/|(^|/)(ci|tests?|unittests|examples?|docs)/|\.md$")
_DOCUMENT = re.compile(r"(?m)^(?=---)")
_IS_SECRET = re.compile(r"""(?m)^kind: *["']?Secret["']? *$""")
_IS_CRD = re.compile(r"(?m)^kind: CustomResourceDefinition$")
_DATA_BLOCK = re.compile(r"(?m)^(data|stringData):.*\n((?:(?:[ {#].*)?(?:\n|\Z))*+)")
_LITERAL_ENTRY = re.compile(
    r"""(?m)^ {1,4}([\w.-]++): ++["']?([^\s"'|>{#][^\s"'{]*+)["']?(?: +#.*)?$"""
)
_ENV_ENTRY = re.compile(r"(?m)^([^#=\n]++)=(.*)")
# Parsing is slow, so a document with none of these words is passed over.
_TELLING_WORDS = ("pass", "pwd", "token", "secret", "key", "@", "bearer ", "basic ")
# The same goes for the patterns of `known_shape`, and a file with none of these.
_TELLING_TEXTS = ["PRIVATE KEY", "LS0tLS1CRUdJTi", "-SECRET-KEY-", "eyJ", "AIza", "hvs.", "SG."]
_TELLING_TEXTS += ["ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "glrt-", "glsa_", "npm_"]
_TELLING_TEXTS += ["ghu_", "ghr_", "gldt-", "xox", "k_live_", "hooks.slack", "/webhooks/"]


class FolderLeaks:
    """Judges each file once. A comment at `named_at`, in the spec, allows the whole folder."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._judged: set[str] = set()  # overlays share their bases

    def check_chart(self, folder: str, files: Mapping[str, bytes], named_at: Place) -> None:
        if is_allowed(SECRET, named_at):
            return
        for name, content in files.items():
            path = f"{folder}/{name}"
            if _NOT_JUDGED.search(name) or not (file := self._unjudged(path, content)):
                continue
            if re.fullmatch(r"values[^/]*\.ya?ml", name):
                self._check_yaml(file, named_at)
                continue
            self._check_shapes(file, named_at)
            if name.startswith("templates/") and "Secret" in file.text:
                self._check_template(file)

    def check_kustomization(self, files: Mapping[str, bytes], named_at: Place) -> None:
        if is_allowed(SECRET, named_at):
            return
        inputs = generator_inputs(files)  # these are judged where the generator names them
        for path, content in files.items():
            if path in inputs or path.endswith(".md"):
                continue
            if not (file := self._unjudged(path, content)):
                continue
            if path.endswith((".yaml", ".yml")):
                for document in self._check_yaml(file, named_at):
                    self._check_generators(Kustomization(FilesInMemory(files), path, document))
            else:
                self._check_shapes(file, named_at)
                if path.endswith(".json") and '"Secret"' in file.text:
                    self._check_json(file, named_at)

    def _unjudged(self, path: str, content: bytes) -> File | None:
        """The file's text, unless it is binary or has been judged."""
        if path in self._judged or b"\0" in content:
            return None
        self._judged.add(path)
        return File.decode(path, content)

    def _check_yaml(self, file: File, named_at: Place) -> list[Node]:
        """Judge a file as values and manifests are judged. Returns the documents that it parsed."""
        if not _may_hold_secret(file.text):
            return []
        documents = readable_documents(file.text.encode(), file.name)
        if not documents:
            self._check_shapes(file, named_at)
        for document in documents:
            Leaks(self._problems).check(document)
        return documents

    def _check_json(self, file: File, named_at: Place) -> None:
        """Judge a JSON file as YAML. It takes no comment, so the errors stand in the spec."""
        in_file = Problems()
        for document in readable_documents(file.text.encode(), file.name):
            Leaks(in_file).check(document)
        for problem in in_file:
            assert problem.secret
            message = f"{problem.place} holds a secret"
            self._problems.add(refusal(message, named_at, problem.secret))

    def _check_shapes(self, file: File, named_at: Place) -> None:
        """Refuse a key or token of a known shape. The error stands in the spec, as for JSON."""
        if not any(text in file.text for text in _TELLING_TEXTS):
            return
        if what := known_shape(file.text):
            from gitopsmith.problems.secrecy.text import spans_by_shape  # needed only for a problem

            secret = SecretText(file, list(spans_by_shape(file.text)))
            self._problems.add(refusal(f"{file.name} holds {what}", named_at, secret))

    def _check_template(self, file: File) -> None:
        """Refuse a Secret's entries that a template writes out. No parser takes a template."""
        offset = 0
        for document in _DOCUMENT.split(file.text):
            if _IS_SECRET.search(document):
                for block in _DATA_BLOCK.finditer(file.text, offset, offset + len(document)):
                    self._check_data_block(file, block)
            offset += len(document)

    def _check_data_block(self, file: File, block: re.Match[str]) -> None:
        if is_allowed(SECRET, file.place_at(block.start())):
            return
        if re.search(r"(?m): *[|>][-+]?$", block[2]):
            return  # its lines may be those of a config file
        for entry in _LITERAL_ENTRY.finditer(file.text, *block.span(2)):
            text = decoded(entry[2]) if block[1] == "data" else entry[2]
            place = file.place_at(entry.start(1))
            if is_secret_entry(entry[1], text) and not is_allowed(SECRET, place):
                message = f"this Secret holds {entry[1]} unencrypted"
                self._problems.add(refusal(message, place, SecretText(file, [entry.span(2)])))

    def _check_generators(self, kustomization: Kustomization) -> None:
        for generator in list_at(kustomization.document, "secretGenerator"):
            field = kustomization.document.keys["secretGenerator"]
            for source, secret in _generated_secrets(generator, kustomization):
                keys = [field, generator, *generator.keys.values()]
                if not are_allowed([*keys, source]):
                    what = "this literal" if secret.file is source.file else secret.file.name
                    message = f"{what} holds a Secret's data unencrypted"
                    self._problems.add(refusal(message, source.place, secret))


def _generated_secrets(
    generator: Node, kustomization: Kustomization
) -> Iterator[tuple[Node, SecretText]]:
    """Each literal or file of a secretGenerator that holds a secret, and where that stands."""
    for literal in list_at(generator, "literals"):
        key, _, text = literal.text.partition("=")
        if is_secret_entry(key, text.strip("\"'")):
            file, spans = secret_text([literal])
            start = spans[0][0]
            if file.text.startswith(f"{key}=", start):  # kustomize needs the key
                start += len(key) + 1
            yield literal, SecretText(file, [(start, spans[-1][1])])
    for source, path in kustomization.generator_files(generator):
        file = File.decode(path, kustomization.files.content(path))
        if source in list_at(generator, "files"):
            key = posixpath.basename(source.text.partition("=")[0])
            spans = [(0, len(file.text))] if is_secret_entry(key, file.text) else []
        else:
            entries = _ENV_ENTRY.finditer(file.text)
            spans = [entry.span(2) for entry in entries if is_secret_entry(entry[1], entry[2])]
        if spans:
            yield source, SecretText(file, spans)


def generator_inputs(files: Mapping[str, bytes]) -> set[str]:
    """The files that a `secretGenerator` names, be it in a file that no build reads today."""
    readable = FilesInMemory(files)
    paths: set[str] = set()
    for name in [name for name in files if b"secretGenerator" in files[name]]:
        for document in readable.documents(name):
            kustomization = Kustomization(readable, name, document)
            for generator in kustomization.listed("secretGenerator"):
                paths.update(path for _, path in kustomization.generator_files(generator))
    return paths


def _may_hold_secret(text: str) -> bool:
    for document in _DOCUMENT.split(text):
        if not _IS_CRD.search(document):
            lowercase = document.lower()
            if any(word in lowercase for word in _TELLING_WORDS):
                return True
    return any(telling in text for telling in _TELLING_TEXTS)
