"""Secrets that nothing marks, and the ordinary text that looks a little like them."""

from random import Random

import pytest

from driftgate_core.redaction import HIDDEN, Redactor, is_named_secret, secrets_in
from tests.support.secret_shapes import shapes

SHAPES = shapes(Random(1))
ORDINARY = """
secretName: shop-tls
existingSecret: postgres-credentials
imagePullSecret: registry
token_ttl = 60
max_tokens: 4096
PasswordAuthentication no
PermitEmptyPasswords no
PermitRootLogin prohibit-password
password_file = /etc/x
password_encryption = scram-sha-256
private_key = /etc/ssl/private/shop.key
password required pam_unix.so sha512
%sudo ALL=(ALL) NOPASSWD: ALL
proxy_pass http://backend:8080;
automountServiceAccountToken: false
PWD=/srv/app
password = var.password
password = random_password.db.result
token = "${local.a}"
secret: "{{ vault_secret }}"
password: {{ db_password | quote }}
password: !vault |
DB_PASSWORD=$DB_PASSWORD ./run
DB_PASSWORD=${DB_PASSWORD:?not set}
TOKEN=$(curl -s https://example.com/token | sh)
--token $(TOKEN)
docker login --password-stdin registry
ansible-playbook --ask-become-pass site.yml
mysql -u app -p shop
postgres://app:${PGPASSWORD}@db/shop
https://registry:5000/shop@sha256:0f3a
ssh://git@example.com/shop.git
instance=token:9100
image: shop/token:1.2.3
arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-AbC1dE
kms_key = "1234abcd-12ab-34cd-56ef-1234567890ab"
topologyKey: kubernetes.io/hostname
checksum/secret: 9f86d081884c7d659a2feaa0c55ad015
failed to get token: connection refused
password authentication failed for user "app"
secret "web-7f9c8d5b6k" not found
random_password.db_password: Creation complete after 0s
vault_token : Renew the lease
open /run/secrets/token: no such file or directory
Basic authentication is off
if password == other:
id-token: write
KEY_NAME=signing-key:key_name
usage: login <token> and wait
--password="$$(cat /run/secrets/db)"
echo "$TOKEN" | docker login --password-stdin registry
echo "root:$(openssl rand -hex 9)" | chpasswd
encrypt = true
2001:4860:4860:0:0:0:0:8888
authorization token has expired
docker run --name mongo -p 27017:27017 mongo
"""


@pytest.mark.parametrize(("text", "shown", "_"), SHAPES, ids=[it[1] for it in SHAPES])
def test_the_secret_is_hidden_and_the_rest_stays(text, shown, _):
    assert Redactor().text(text) == shown
    assert Redactor().text(f"first\n{text}\nlast") == f"first\n{shown}\nlast"
    assert Redactor().text(shown) == shown


@pytest.mark.parametrize("text", ORDINARY.strip().splitlines())
def test_ordinary_text_stays_as_it_is(text):
    assert Redactor().text(text) == text


@pytest.mark.parametrize(
    "template",
    [
        "password: §",
        "password=§",
        "requirepass §",
        "the new password: §",
        "run --password § --verbose",
        "+  - --db-password\n+  - §",
        "${DB_PASSWORD:-§}",
        "redis://:§@cache",
    ],
)
def test_a_password_can_be_an_everyday_word(template):
    assert Redactor().text(template.replace("§", "swordfish")) == template.replace("§", HIDDEN)


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("MYSQL_PWD", "abc", True),
        ("password", 918273645, True),
        ("PAY_KEY", "9f86d081884c7d659a2feaa0c55ad015", True),
        ("SORT_KEY", "9f86d081884c7d659a2feaa0c55ad015", False),
        ("ROUTING_KEY", "orders", False),
        ("USE_TOKEN", "always", False),
        ("token", True, False),
    ],
)
def test_a_name_and_a_value_are_judged_together(name, value, secret):
    assert is_named_secret(name, value) is secret


@pytest.mark.parametrize(
    ("path", "content", "secret"),
    [
        ("/etc/vault/api_token", "hunter22\n", True),
        ("mongo.key", "9f86d081884c7d659a2feaa0c55ad015\n", True),
        ("/etc/pam.d/common-password", "password required pam_unix.so\n", False),
        ("secrets/version", "9f86d081884c7d659a2feaa0c55ad015", False),
    ],
)
def test_a_file_of_one_word_goes_by_its_name(path, content, secret):
    assert bool(list(secrets_in({"filename": path, "content": content}))) is secret


def test_what_is_found_in_a_value_is_hidden_in_its_copies_unless_it_is_an_everyday_word():
    value = {
        "user_data": "export DB_PASSWORD=hunter22\nPOSTGRES_PASSWORD=postgres",
        "args": ["--token", "hunter33"],
        "env": [{"name": "API_KEY", "value": "hunter44"}],
    }
    assert list(secrets_in(value)) == ["hunter22", "hunter33", "hunter44"]
