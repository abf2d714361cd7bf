"""The keys of a service's `balancer` table."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import StrictBool

from driftgate_adapters.backends.ansible.settings import Selection
from driftgate_adapters.settings import AnyCase, Duration, Table, like

_HAProxyName = Annotated[
    str, like(r"[\w.:-]+|.*\{\{.+", "write the name as it is in HAProxy's configuration")
]


class BalancerSettings(Table):
    hosts: Selection
    socket: Annotated[
        str, like(r"(/|\{\{).+", 'write a full path, such as "/run/haproxy/admin.sock"')
    ] = "/run/haproxy/admin.sock"
    backend: _HAProxyName
    server: _HAProxyName = "{{ inventory_hostname }}"
    become: StrictBool = False
    drain_timeout: Duration = timedelta(minutes=1)
    on_timeout: Annotated[Literal["stop", "continue"], AnyCase] = "stop"
