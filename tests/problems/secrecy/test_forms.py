"""The ordinary forms of a secret, none of which a pull request's comment may show."""

import json

import pytest

from support import run, write
from support.preview import commit, spec

# `@` stands for the secret. It is a plain word, so that only its place can give it away.
FORMS = [
    "password: @",
    "password: 'x$(@'",
    "password: 'x$(y)@'",
    "password: 'x${@'",
    "password: 'x{{@'",
    "password: my_@",
    "password: example-@",
    "password: '@!!!!!'",
    "password: two @ words",
    "password: |\n  first\n  @",
    "DB_PASS: @",
    "adminPw: @",
    "password2: @",
    "PASSWORD_PROD: @7x9",
    "passwords: [first, @]",
    "passwords: {alice: @}",
    "password: {value: @}",
    "apiKeys: [{name: ci, value: @}]",
    "tokens: {ci: @}",
    "credentials: {alice: @}",
    "secrets: {STRIPE: @}",
    "secretEnv: {STRIPE: @}",
    "clientSecret: @",
    "jwtSecret: some-@",
    "SECRET_KEY_BASE: @",
    "accessKey: @",
    "salt: @",
    "key: 7x9@",
    "env: [{name: DB_PASSWORD, value: @}]",
    "env: [DB_PASSWORD=@]",
    "settings: [{key: db.password, value: @}]",
    "patches: [{op: add, path: /spec/password, value: @}]",
    "args: [--password, @]",
    "args: [--password=@]",
    "args: [--requirepass, @]",
    "args: [--api-key=@]",
    "args: [-p, 7x9@]",
    "args: [-u, 'admin:@']",
    "javaOpts: -Xmx1g -Ddb.password=@ -Dx=y",
    "command: server --token @ --verbose",
    "command: mysql -uroot -p@ shop",
    "command: redis-cli -h db -a @ ping",
    "command: curl -u admin:@ https://a.test",
    "command: sshpass -p '@' ssh a.test",
    "command: PGPASSWORD=@ psql",
    "command: echo @ | docker login --password-stdin",
    "command: \"curl -H 'Authorization: Bearer @' a.test\"",
    "command: \"curl -H 'X-Api-Key: 7x9@' a.test\"",
    "headers: {Authorization: Bearer @}",
    "headers: {X-Auth-Token: @}",
    "headers: {Cookie: session=@}",
    "headers: ['Authorization: Basic @']",
    "url: postgres://app:@\\@db/app",
    "url: 'redis://:x$(@\\@cache:6379'",
    "url: jdbc:postgresql://db/app?user=app&password=@&ssl=true",
    "url: jdbc:oracle:thin:app/@\\@db:1521/x",
    "url: https://a.test/blob?sv=2020&sig=7x9@",
    "dsn: host=db user=app password=@ sslmode=require",
    "connection: Server=db;User Id=sa;Password=@;Database=app",
    "connection: Server=db;Uid=sa;Pwd=@;",
    "connection: AccountName=a;AccountKey=7x9@==;EndpointSuffix=a.test",
    "config: |\n  [db]\n  password = @",
    "config: |\n  spring.datasource.password=@",
    "config: |\n  port 6379\n  requirepass @",
    "config: |\n  user app on >@ ~* +get",
    "config: |\n  machine a.test login me password @",
    "config: |\n  db:5432:app:app:@",
    "config: |\n  <password>@</password>",
    'config: |\n  <property name="db.password" value="@"/>',
    'config: |\n  <user name="a" password="@"/>',
    "config: |\n  define('DB_PASSWORD', '@');",
    "config: |\n  'dbpassword' => '@',",
    'config: |\n  {"db": {"password": "@"}}',
    'config: |\n  passwords = ["first", "@"]',
    "config: |\n  passwords:\n    alice: @",
    'config: |\n  proxy_set_header Authorization "Basic @";',
    "config: |\n  admin:$apr1$salt$@",
    "sql: CREATE USER app WITH PASSWORD '@';",
    "sql: CREATE USER app IDENTIFIED BY '@';",
    "command: openssl pkcs12 -passout pass:@",
    "command: rabbitmqctl add_user app @",
    "command: 'curl -H \"Private-Token: @\" a.test'",
    'config: |\n  elasticsearch { password => "@" }',
    "config: |\n  //registry.test/:_authToken=@",
    "config: |\n  stats auth admin:@",
    "dsn: app:@\\@tcp(db:3306)/app",
    "anything: W24!@",
    "users: {alice: Zq8vK3mPx7Lw2Rt9-@}",
    "hook: https://a.test/hooks/Zq8vK3mPx7Lw2Rt9_@",
]
READABLE = [
    "image: {tag: 3f2b8c1e77aa4c0d9e510b6f4d2a9c133f2b8c1e}",
    "image: {tag: main-Zq8vK3mPx7Lw}",
    f"image: a.test/token-service:1.2.3\\@sha256:{'3f2b8c1e' * 8}",
    f"podAnnotations: {{checksum/secret: {'3f2b8c1e' * 8}}}",
    "auth: {port: 8443, username: administrator, database: inventory, method: oauth2}",
    "auth: {existingSecret: db-login, secretKeys: {adminPasswordKey: postgres-password}}",
    "password: {secretName: database, key: password, minLength: 12}",
    "passwordFile: /run/secrets/db",
    "tokenUrl: https://login.test/oauth2/token",
    "tokenTtl: 3600s",
    "imagePullSecrets: [regcred, {name: mirror}]",
    "tls: [{secretName: wildcard-7f9c2b1, hosts: [shop.test]}]",
    "volumes: [{name: tls, secret: {secretName: wildcard, defaultMode: 420}}]",
    "tolerations: [{key: node-role.kubernetes.io/control-plane, value: database}]",
    "topologyKey: kubernetes.io/hostname",
    "args: [-p, '8080', --tls-key, /etc/tls/tls.key, --password-file, /run/db, --token, $(TOKEN)]",
    "command: mkdir -p /var/lib/app && psql --password $PASSWORD",
    "config: |\n  proxy_pass http://backend:8080;\n  password_encryption = scram-sha-256",
    "config: |\n  password = os.getenv('PASSWORD')\n  Authorization: Bearer ${TOKEN}",
    "note: The password must be changed after the first login",
    "policy: AmazonEC2ContainerRegistryReadOnly",
    "tenantId: 3f2b8c1e-77aa-4c0d-9e51-0b6f4d2a9c13",
    "ca: |\n  -----BEGIN CERTIFICATE-----\n  Zq8vK3mPx7Lw2Rt9\n  -----END CERTIFICATE-----",
    "hosts: a.test ssh-ed25519 AAAAC3NzaC1lZDI1NTE5Zq8vK3mPx7Lw2Rt9",
]
CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: c, version: 1.0.0}",
    "chart/templates/a.yaml": """
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: a}
        data:
          all: {{ toYaml .Values | quote }}
    """,
}
SERVICE = "services: {app: {chart: {path: chart}, valuesFiles: v.yaml}}"


def filled(form, secret):
    return form.replace("\\@", "\0").replace("@", secret).replace("\0", "@") + "\n"


@pytest.mark.parametrize("form", FORMS)
def test_diff_hides_a_secret_in_values_and_in_a_charts_file(tmp_path, form):
    def files(secret):
        return {"v.yaml": filled(form, secret), "chart/values.yaml": filled(form, secret)}

    root = commit(spec(tmp_path, SERVICE, CHART | files("marmalade")))
    said = run("diff", "-f", write(root, files("hedgehog")), "--format", "markdown").output
    assert "(hidden" in said
    assert "marmalade" not in said and "hedgehog" not in said


def test_rendered_objects_and_a_charts_complaint_hide_them_all(tmp_path):
    values = "# gitopsmith: allow-secret\nall:\n"
    for index, form in enumerate(FORMS):
        lines = filled(form, f"hedgehog{chr(97 + index % 26)}{chr(97 + index // 26)}").splitlines()
        values += f"  f{index}:\n" + "".join(f"    {line}\n" for line in lines)
    root = commit(spec(tmp_path, SERVICE, CHART | {"v.yaml": "{}"}))
    write(root, {"v.yaml": values})
    said = run("diff", "-f", root, "--manifests", "--format", "markdown").output
    assert "ConfigMap" in said and "hedgehog" not in said

    write(root, {"chart/templates/a.yaml": "{{ fail (toJson .Values) }}"})
    said = run("check", "-f", root, "--format", "markdown", code=1).output
    assert "(hidden)" in said and "hedgehog" not in said


@pytest.mark.parametrize("form", READABLE)
def test_diff_shows_what_is_no_secret(tmp_path, form):
    root = commit(spec(tmp_path, SERVICE, CHART | {"v.yaml": "{}", "chart/values.yaml": "{}"}))
    write(root, dict.fromkeys(["v.yaml", "chart/values.yaml"], filled(form, "")))
    result = run("diff", "-f", root, "--format", "json")
    assert json.loads(result.stdout)[0]["fields"]
    assert "(hidden" not in result.stdout
    assert "looks like" not in result.stderr
