"""The keys of a `[sinks.NAME]` table."""

from typing import Annotated, Literal

from driftgate_adapters.settings import AnyCase, Table, VariableName


class SinkSettings(Table):
    # The variable that holds the service's Apprise URL.
    url_from: VariableName
    # By default a paging service is sent only incidents, and any other service everything.
    send: Annotated[Literal["incidents", "all"], AnyCase] | None = None
