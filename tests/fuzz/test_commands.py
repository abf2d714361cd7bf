"""What a command is read as. `test_properties.py` checks that no command breaks its handler."""

from hypothesis import given
from hypothesis import strategies as st

from driftgate_core.commands import grammar
from driftgate_core.commands.verbs import VERBS
from tests.fuzz.mutation import examples

IDS = st.lists(st.integers(1, 2**31 - 1), min_size=1, max_size=6)
WORDS = st.lists(
    st.sampled_from(["41", "#7", "F2", "and", "it's", "--plan", "—alike", "at", "2h", "a=b", "é"]),
    min_size=1,
    max_size=5,
)
SPACES = st.sampled_from([" ", "  ", "\n", "\t", "\N{NO-BREAK SPACE}"])
QUOTES = st.sampled_from(['""', "“”", "„”"])
AS_PASTED = st.sampled_from(["{}", "`{}`", "```{}```", "/driftgate {}", "\ufeff {}\n"])


def read(command, answers=None):
    verb, *words = grammar.split(command)
    return grammar.bind(VERBS[verb.text], words, answers or {})


@examples(100)
@given(IDS, st.sampled_from(["{}", "#{}"]), st.sampled_from([" ", ",", ", ", " and "]), AS_PASTED)
def test_a_list_of_ids_is_those_ids_however_it_is_typed(ids, form, between, pasted):
    typed = [form.format(each) for each in ids]
    assert list(read(pasted.format(f"approve {between.join(typed)}")).values()) == [typed]


@examples(100)
@given(IDS, WORDS, SPACES, QUOTES, AS_PASTED)
def test_a_quoted_reason_is_never_an_id_or_an_option(ids, words, space, quotes, pasted):
    typed, reason = [str(each) for each in ids], " ".join(words)
    command = space.join(["decline", *typed, quotes[0] + reason + quotes[1]])
    assert list(read(pasted.format(command)).values()) == [typed, [reason]]
    assert list(read(["decline", *typed], {"reason": reason}).values()) == [typed, [reason]]
