import base64
import hashlib
import html
import json
import pickle
import shlex
from urllib.parse import quote

import markupsafe
import pytest

from driftgate_core.digest import Digester
from driftgate_core.redaction import HIDDEN, Redactor

SECRET = 'p@ss "word"/Ünï-0123'


@pytest.mark.parametrize(
    "leak",
    [
        SECRET,
        json.dumps(SECRET)[1:-1],
        quote(SECRET, safe=""),
        base64.b64encode(SECRET.encode()).decode(),
        hashlib.sha1(SECRET.encode()).hexdigest(),
    ],
)
def test_a_secret_is_hidden_in_its_common_encodings(leak):
    assert Redactor([SECRET]).text(leak) == "(sensitive)"


@pytest.mark.parametrize("prefix", ["a", "ab", "abc"])
def test_a_secret_is_found_inside_longer_base64(prefix):
    assert Redactor([SECRET]).reveals(base64.b64encode(f"{prefix}{SECRET}!".encode()).decode())


def test_one_line_or_field_of_a_secret_is_hidden():
    redactor = Redactor(["first-line\nsecond-line", '{"password": "inner-value"}'])
    assert redactor.text("a second-line b inner-value") == "a (sensitive) b (sensitive)"


def test_a_short_secret_is_hidden_only_as_a_word():
    assert Redactor(["ab"]).text("table ab x_ab") == "table (sensitive) x_(sensitive)"


def test_a_password_in_a_url_needs_no_introduction():
    assert Redactor().text("postgres://app:pw@db/x") == "postgres://app:(sensitive)@db/x"


def test_a_digest_depends_on_the_key_the_target_and_the_environment():
    cases = [(b"k", "t", "e"), (b"K", "t", "e"), (b"k", "T", "e"), (b"k", "t", "E")]
    assert len({Digester(*case)("same") for case in cases}) == 4


def test_the_small_parts_of_a_secret_object_hide_nothing_unrelated():
    redactor = Redactor()
    redactor.learn({"user": "app", "port": 22, "password": "abc"})
    assert [redactor.reveals(it) for it in ("my-app-web", "22", "app", "x abc")] == [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("quoted", [shlex.quote, html.escape, markupsafe.escape])
def test_a_secret_is_hidden_when_quoted_for_a_shell_or_a_page(quoted):
    secret = 'it\'s <a> "marker"'
    assert "marker" not in Redactor([secret]).text(str(quoted(secret)))


def test_a_script_or_a_flag_in_a_value_names_a_secret_too():
    redactor = Redactor()
    redactor.learn_named(
        {"user_data": "export DB_PASSWORD=hunter22", "args": ["--token", "hunter33"]}
    )
    assert redactor.text("hunter22 hunter33") == f"{HIDDEN} {HIDDEN}"


def test_secrets_that_overlap_are_both_hidden():
    assert Redactor(["abc-123-x", "123-x-def"]).text("<abc-123-x-def>") == f"<{HIDDEN}>"


def test_a_secret_that_is_an_everyday_word_leaves_longer_words_alone():
    assert Redactor(["postgres"]).text("postgresql://postgres") == f"postgresql://{HIDDEN}"


def test_a_redactor_that_has_been_used_can_be_sent_to_another_process():
    redactor = Redactor([SECRET, "half \ud800 a pair"])
    assert redactor.reveals("\udfff half \ud800 a pair")
    assert pickle.loads(pickle.dumps(redactor)).text(SECRET) == HIDDEN
