"""Every secret here has SECRET in it, and none may reach chat, the store, the log or the disk."""

import json
import logging
import textwrap

import pytest

from driftgate_adapters.backends.ansible import lines
from driftgate_core.model.plan import Diff
from driftgate_core.redaction import HIDDEN, Redactor
from tests.support.playbooks import VAULT_PASSWORD, Playbook, look, sealed, watching

LEAKY_CONFIG = """
[defaults]
stdout_callback = minimal
callbacks_enabled = tree
log_path = ../ansible.log
verbosity = 4
fact_caching = jsonfile
fact_caching_connection = ../facts
[callback_tree]
directory = ../tree
"""
SETTINGS = 'vault_password_file = "password"\nextra_vars.api_token = "extra-SECRET"'


@pytest.fixture
def book(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    book = Playbook(tmp_path / "book").write(LEAKY_CONFIG, "ansible.cfg")
    book.write(VAULT_PASSWORD, "password").write(sealed("a: file-SECRET"), "group_vars/all/v.yml")
    inline = textwrap.indent(sealed("inline-SECRET"), "  ")
    return book.write(f"b: !vault |\n{inline}", "host_vars/web1.yml")


def assert_nothing_leaked(world, tmp_path, caplog):
    assert "SECRET" not in world.chat.said() + caplog.text and b"SECRET" not in world.stored_bytes()
    assert not [name for name in ("ansible.log", "facts", "tree") if (tmp_path / name).exists()]
    assert not list((tmp_path / "tmp").iterdir())


async def test_no_secret_shows_in_a_plan_or_a_failed_apply(make_world, book, tmp_path, caplog):
    book.write(sealed("e: outside-SECRET"), "../prod.yml")
    book.play(
        """
        - {name: Fetch, raw: printf fetched-SECRET, register: got, no_log: true,
           check_mode: false, changed_when: false}
        - name: Config
          put:
            name: config
            content: |
              port 80
              a {{ a }}
              b {{ b | b64encode }}
              c {{ db_password }}
              d {{ login.word }}
              e {{ e }}
              f {{ api_token }}
              g {{ got.stdout }}
              h {{ lookup('file', 'password') }}
              i {{ users[0].word }}
        - {name: Quiet, put: {name: quiet, content: "{{ indirect }}"}, no_log: true}
        - {name: Users, put: {name: users, content: "{{ item.word }}"}, loop: "{{ users }}",
           no_log: true}
        - set_fact: {kept: "{{ a }}", cacheable: true}
        - {name: Start, raw: "echo refused {{ a }} {{ b }} {{ indirect }} >&2; false"}
        """,
        keys="""
        vars_files: ["{{ playbook_dir | dirname }}/{{ 'prod' }}.yml"]
        vars:
          db_password: named-SECRET
          login: {word: nested-SECRET}
          indirect: "{{ login.word }}"
          users: [{word: looped-SECRET}]
        """,
    )
    book.on("web1", "config").write_text("a older-SECRET\nport 8080\n")
    world = await watching(make_world, book, SETTINGS)
    await world.scan()
    proposal = await world.approve()
    assert proposal.state == "failed" and "refused (sensitive)" in proposal.receipt.error
    assert "file-SECRET" in book.on("web1", "config").read_text()
    assert "port 8080" in world.chat.said() and "hidden by no_log" in world.chat.said()
    assert_nothing_leaked(world, tmp_path, caplog)


async def test_a_copy_shows_its_name_and_permissions_and_no_named_secret(make_world, book):
    secrets = {
        "db_password_prod": "one-SECRET",
        "api_tokens": ["two-SECRET"],
        "db_passwords": {"app": "three-SECRET"},
        "smtp_password": "{{ 1 + 1 }}four-SECRET",
        "adminPassword2": "{{ missing | default('five-SECRET') }}",
        "secret_key": "/six-SECRET",
    }
    plain = {"password_length": "twelve", "token_url": "https://login", "secrets_file": "x.yaml"}
    book.write(json.dumps(secrets | plain), "group_vars/all/named.yml")
    book.write("".join(f"is {{{{ {name} }}}}\n" for name in secrets | plain), "templates/c.j2")
    book.write(sealed("seven-SECRET"), "files/sealed").play("""
        - put: {name: conf, content: "{{ lookup('template', 'c.j2') }}"}
        - copy: {src: sealed, dest: "{{ home }}/{{ item }}", mode: 0666, owner: "{{ item }}"}
          loop: [ana]
        """)
    conf, vault = (await look(await watching(make_world, book, SETTINGS))).changes
    shown = [f"is {value}" for value in plain.values()]
    hidden = ["is §", "is ['§']", "is {'app': '§'}", "is 2§", "is §", "is §"]
    assert [diff.after for diff in conf.diffs] == [it.replace("§", HIDDEN) for it in hidden] + shown
    assert vault.diffs == (Diff("ana:1", None, HIDDEN),)
    assert vault.note == "sets mode 0666, owner ana"


async def test_no_secret_shows_when_ansible_cannot_start(make_world, book, tmp_path, caplog):
    book.play("- {put: {name: a, content: '{{ a }}'}}", keys="vars: {word: near-SECRET, ]")
    world = await watching(make_world, book, SETTINGS)
    assert "site.yml:3" in (await world.scan()).error
    book.edit(", ]", "}")
    book.write("wrong-SECRET", "password")
    assert "Decryption failed" in (await world.scan()).error
    assert_nothing_leaked(world, tmp_path, caplog)


KEY = "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("moved", "dsn old-SECRET\na\nb", "a\nb\ndsn known-SECRET"),
        ("renamed", "url old-SECRET", "dsn known-SECRET"),
        ("commented", "# dsn old-SECRET\ndsn known-SECRET", "dsn known-SECRET"),
        ("added", "a", "a\npassword = SECRET"),
        ("short", "pin=SECRET", "pin=SECRE"),
        ("id_rsa", KEY.format("oldSECRET"), KEY.format("newSECRET")),
        ("shadow", "ana:$6$salt$oldSECRET:1", "ana:$6$salt$newSECRET:1"),
        ("db_password", "old-SECRET", "new-SECRET"),
    ],
)
def test_the_value_that_a_secret_replaces_is_hidden_too(name, old, new):
    redactor = Redactor(["known-SECRET"])
    redactor.learn({"pin": "SECRE"})
    diffs = list(lines.between(name, old, new, redactor))
    assert diffs and "SECRE" not in repr(diffs)
