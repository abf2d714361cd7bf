import socket

import pytest

from tests.support.sinks import HttpService, Ntfy, Opsgenie, PagerDuty, Smtp


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """Apprise has most services' hosts built in, so no other name may even be looked up."""
    real = socket.getaddrinfo

    def look_up(host, *args, **kwargs):
        if host != "127.0.0.1":
            raise socket.gaierror(f"{host} isn't loopback")
        return real(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(socket, "getfqdn", lambda name="": "bot.example.com")


@pytest.fixture
async def pagerduty(stack, monkeypatch):
    from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

    service = await stack.enter_async_context(PagerDuty().listening())
    for region in PAGERDUTY_API_LOOKUP:
        monkeypatch.setitem(PAGERDUTY_API_LOOKUP, region, f"{service.url}/v2/enqueue")
    return service


@pytest.fixture
async def opsgenie(stack, monkeypatch):
    from apprise.plugins.jira import JIRA_API_LOOKUP
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    service = await stack.enter_async_context(Opsgenie().listening())
    for addresses in (OPSGENIE_API_LOOKUP, JIRA_API_LOOKUP):
        for region in addresses:
            monkeypatch.setitem(addresses, region, f"{service.url}/v2/alerts")
    return service


@pytest.fixture
async def ntfy(stack):
    return await stack.enter_async_context(Ntfy().listening())


@pytest.fixture
async def webhook(stack):
    return await stack.enter_async_context(HttpService().listening())


@pytest.fixture
async def smtp(stack):
    return await stack.enter_async_context(Smtp().listening())
