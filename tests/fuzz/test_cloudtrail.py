"""CloudTrail's events, spoilt."""

from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftgate_adapters.events.cloudtrail.record import Malformed, Skipped, read_event
from driftgate_core.text import one_line
from tests.events.test_cloudtrail import CALLS, UNPROVEN
from tests.fuzz.mutation import examples, spoilt, written
from tests.support.cloudtrail import event

SAMPLES = [
    event(call, asked, answer, userIdentity=identity, resources=[{"ARN": "arn:aws:ec2:::a/sg-1"}])
    for (call, asked, answer, _), (identity, *_) in zip(CALLS, UNPROVEN * 2, strict=False)
]


@pytest.mark.slow
@examples(300)
@given(st.sampled_from(SAMPLES).flatmap(spoilt))
def test_an_event_is_read_into_short_plain_text_or_refused(document):
    try:
        found = read_event(written(document))
    except Malformed:
        return
    if isinstance(found, Skipped):
        return
    fields = [*astuple(found.edit), *found.names, found.account, found.region, found.service]
    for value in (each for each in fields if isinstance(each, str)):
        assert value == one_line(value) and len(value) <= 1024
    assert found.edit.id and found.edit.actor and found.edit.name and found.edit.at.tzinfo
