"""No configured pattern can hang the server, and each still means what it does in `re`."""

import re

import pytest

from driftgate_core import patterns
from driftgate_core.model.suppression import Rule
from driftgate_core.policy.suppressions import ignores
from tests.support.alerting import TRIM, alert, alerting, send
from tests.support.world import OLGA

PATTERNS = [
    *(r"\w+", r"\d+", r"\D\S*", r"a\b.*", r"(?i)k+", r"(?a)\w+", r"^a+$", r"a$\n?", r"\Aa+\Z"),
    *(r"a{,3}", r"a{02}", r"a{1,02}", r"a{2}", r"a{}", r"a{e<=1}", r"[[:alpha:]]", r"\[:a", ".+"),
    *(r"(?!kube-)[a-z-]+", r"(\w)\1", r"(?P<x>a)(?P=x)", r".(?<=a)a", r"a++", r"(?x) a a # two"),
    *(r"\N{LATIN SMALL LETTER E WITH ACUTE}", "é+", r"a\sb", r"[^\W\d]+", r"[]a]+", r"a{1,1001}"),
]
TEXTS = [
    *("a", "aa", "ab", "a b", "a\n", "a\N{NO-BREAK SPACE}b", "é", "aé", "\N{KELVIN SIGN}", "K"),
    *("\N{ARABIC-INDIC DIGIT THREE}", "3", "\ud800", "kube-dns", "web-api", "a]", "[:a", "a{}"),
    *("a{,3}", "a{02}", "a{e<=1}"),
]
NESTED = "([a-z0-9]+-?)+"
# With a look-ahead it needs backtracking, which has 2 ** 60 ways to read `ALMOST`.
EXPONENTIAL = "(?!kube-)(a|a|aa)+"
ALMOST = "a" * 60 + "."


@pytest.mark.filterwarnings("ignore:Possible nested set")
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_means_what_it_does_in_re(pattern):
    ours = [text for text in TEXTS if patterns.fullmatch(pattern, text)]
    assert ours == [text for text in TEXTS if re.fullmatch(pattern, text)]


def test_nested_repeats_are_decided_without_the_time_limit():
    assert not patterns.fullmatch("(a|a|aa)+", ALMOST)
    assert patterns.fullmatch(r"(a|a|aa)+|a+\.", ALMOST)


@pytest.mark.parametrize(
    ("pattern", "why"), [(NESTED, "should be text that matches"), (EXPONENTIAL, "took too long")]
)
async def test_a_hard_value_is_refused_from_an_alert_and_from_a_person(make_world, pattern, why):
    world = await alerting(make_world, TRIM.replace("[a-z-]+", pattern))
    await send(world, alert(service=ALMOST))
    async with world.ctx.store.read() as reader:
        (finding,) = await reader.findings.open(["api"])
    assert finding.card and not finding.symptom.offer and why in finding.symptom.evidence[0]
    assert why in str((await world.say(OLGA, f"run trim api name={ALMOST}")).refusal)
    assert await world.proposal() is None
    await world.ok(OLGA, "run trim api name=aaa")


async def test_a_default_that_runs_out_of_time_stops_start_up(make_world):
    runbook = TRIM.replace('"[a-z-]+"', f'"{EXPONENTIAL}", default = "{ALMOST}"')
    with pytest.raises(Exception, match=r"params\.name.*took too long"):
        await alerting(make_world, runbook)


def test_an_ignore_rule_with_many_stars_fails_without_trying_every_split():
    rules = [Rule("*a" * 30 + "*b")]
    assert not ignores(rules, "a" * 200) and ignores(rules, "a" * 200 + "b")
