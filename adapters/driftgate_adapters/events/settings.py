"""The keys of a source of events."""

from typing import Annotated

from driftgate_adapters.settings import Table, like


class QueueSettings(Table):
    sqs: Annotated[
        str,
        like(
            r"(?i)https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[\w.-]+){2,}/?",
            "write the queue's URL, such as "
            '"https://sqs.us-east-1.amazonaws.com/123456789012/driftgate"',
        ),
    ]
