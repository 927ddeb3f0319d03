"""A repo whose branch `main` is deployed, with charts and manifests that hold data."""

from support import edit, run, tree, write
from support.preview import commit, git, spec

CLAIM = """
    {{- if .Values.persist }}
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata:
      name: {{ .Values.claim | default "data" }}
      annotations: {{ .Values.annotations | default dict | toJson }}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    {{- end }}
"""
SETTINGS = """
    apiVersion: v1
    kind: ConfigMap
    metadata: {name: "{{ .Release.Name }}"}
    data: {tag: "{{ .Values.tag }}"}
"""
DATABASE = "db: {chart: {path: db}, values: {persist: true, tag: one}}"


def chart(name, **templates):
    files = {f"{name}/templates/{file}.yaml": text for file, text in templates.items()}
    return files | {f"{name}/Chart.yaml": f"{{apiVersion: v2, name: {name}, version: 1.0.0}}"}


CHARTS = chart("db", claim=CLAIM, settings=SETTINGS) | chart("web", settings=SETTINGS)


class Guarded:
    """`services` are lines of the spec. Unless `in_git` is false, the first state is pushed."""

    def __init__(self, folder, engine, *services, files=None, clusters="{prod: }", in_git=True):
        self.root, self._origin = folder / "repo", folder / "origin"
        body = (
            f'project: {{name: p, repo: "https://git.example.com/p.git", engine: {engine}}}\n'
            f"defaults: {{}}\nclusters: {clusters}\nservices:\n"
        )
        spec(self.root, body + "".join(f"  {line}\n" for line in services), CHARTS | (files or {}))
        self.generate()
        if in_git:
            git(folder, "init", "-q", "--bare", "--initial-branch=main", self._origin)
            git(self.root, "init", "-q", "--initial-branch=main")
            git(self.root, "remote", "add", "origin", self._origin)
            self.push()

    def git(self, *args):
        return git(self.root, *args)

    def commit(self):
        commit(self.root)

    def push(self):
        self.commit()
        self.git("push", "-q", "origin", "HEAD:main")

    def change(self, old, new, file="gitopsmith.yaml"):
        edit(self.root / file, old, new)

    def write(self, files):
        write(self.root, files)

    def run(self, *args, code=0):
        return run(*args, "-f", self.root, code=code).output

    def generate(self, *flags):
        return self.run("generate", *flags)

    def refused(self, *args):
        """What a command says as it stops. By default that is `generate`. It writes nothing."""
        before = self._files()
        said = self.run(*(args or ["generate"]), code=1)
        assert self._files() == before
        return said

    def _files(self):
        files = tree(self.root)
        return {path: files[path] for path in files if not path.startswith(".git/")}
