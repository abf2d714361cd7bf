"""Real samples, spoilt in a few places."""

import json
import os
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

_SAMPLES = Path(__file__).with_name("samples")
_TEXTS = ["", " ", "\0", "a\ud800", "\udcff\n\x1b[2J", "<!channel> @everyone ```", "😀" * 3000]
_TEXTS += ["x" * 5000, "var", "token=a", '{"a": [NaN]}', "[" * 2000, '["', "a\nb", "1"]
_NUMBERS = [0, -1, 1.5, 2**63, 10**400, 1e308, float("nan"), float("inf")]
# Python can't write out a value this deep, so `written` puts it in afterwards.
_ABYSS = "(abyss)"


def examples(number):
    """The same examples on every run. `FUZZ=100` tries a hundred times as many new ones."""
    times = int(os.environ.get("FUZZ", "1"))
    return settings(
        max_examples=number * times,
        derandomize=times == 1,
        database=None,
        deadline=None,
        # The examples of a test share one store, so a failure may not repeat while it shrinks.
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def sample(name):
    """The documents in a file that has one on each line."""
    return [json.loads(line) for line in (_SAMPLES / name).read_text().splitlines()]


def nested(levels, value=1, wrap=lambda it: [it]):
    for _ in range(levels):
        value = wrap(value)
    return value


def written(value):
    return json.dumps(value).replace(f'"{_ABYSS}"', "[" * 5000 + "]" * 5000)


def _places(value):
    inside = list(value) if isinstance(value, dict) else range(len(value))
    for key in inside:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


odd_texts = st.sampled_from(_TEXTS)
_odd_values = st.one_of(
    odd_texts,
    st.sampled_from(_NUMBERS),
    st.sampled_from([None, True, False, [], {}, [None], [[]], [{}], {"a": None}, ["a"]]),
    st.sampled_from([nested(80), nested(400), nested(80, wrap=lambda it: {"a": it}), _ABYSS]),
)


@st.composite
def spoilt(draw, original, also=()):
    """`also` has odd values that mean something in this format."""
    document = json.loads(json.dumps(original))
    places = list(_places(document))
    # Hypothesis favours the start of a list, and every place should have the same chance.
    chosen = draw(st.randoms(use_true_random=True)).sample(places, draw(st.integers(1, 4)))
    for owner, key in chosen:
        if key not in (owner if isinstance(owner, dict) else range(len(owner))):
            continue
        how = draw(st.sampled_from(["swap", "swap", "drop", "extend", "rename", "wrap"]))
        if how == "drop":
            del owner[key]
        elif how == "extend" and isinstance(owner[key], str):
            owner[key] += draw(odd_texts)
        elif how == "rename" and isinstance(owner, dict):
            owner[draw(odd_texts)] = owner.pop(key)
        elif how == "wrap":
            owner[key] = [owner[key]]
        else:
            owner[key] = draw(st.one_of(_odd_values, *map(st.just, also)))
    return document
