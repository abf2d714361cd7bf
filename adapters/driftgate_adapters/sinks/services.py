"""What each service is sent for a notice. Apprise reads the URL and makes the request."""

import logging
from collections.abc import Callable, Hashable, Mapping
from typing import Any
from urllib.parse import quote

import requests
from apprise import AppriseAsset, NotifyFormat, NotifyType
from apprise.plugins import N_MGR, jira, opsgenie, url_to_dict

from driftgate_adapters.sinks.notice import Event, Notice
from driftgate_adapters.sinks.teams import Teams
from driftgate_core.messages.message import Tone
from driftgate_core.text import clip

# These quote URLs and keys in what they log.
for _name in ("apprise", "urllib3", "requests_oauthlib", "oauthlib"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)

# Seconds to connect and to read. Apprise's 4 would take a slow answer for a failure.
_TIMEOUTS = {"cto": 10, "rto": 15}
# For each pager that Apprise can resolve an incident on: its option for the incident's key.
_KEY_OPTIONS = {
    **dict.fromkeys(
        ("pagerduty", "firehydrant", "goalert", "ilert", "incidentio", "opsimate", "squadcast"),
        "dedup",
    ),
    "pagertree": "thirdparty",
    "signl4": "external_id",
    "splunk": "entity_id",
}
# Jira Service Management has Opsgenie's API. The addresses are by region.
_ALERT_APIS: Mapping[str, Mapping[str, str]] = {
    "opsgenie": opsgenie.OPSGENIE_API_LOOKUP,
    "jira": jira.JIRA_API_LOOKUP,
}
# Whatever these are sent pages someone, so they aren't told that an incident is resolved.
_OPEN_ONLY = ("betterstack", "spike", "xmatters")
_WEBHOOKS = ("custom_json", "custom_form", "custom_xml")
_TYPES = {
    Tone.DANGER: NotifyType.FAILURE,
    Tone.ATTENTION: NotifyType.WARNING,
    Tone.GOOD: NotifyType.SUCCESS,
}
Options = dict[str, Any]


class BadUrl(Exception):
    """Apprise can't use the URL. The text never quotes it."""


class Service:
    """The service that one Apprise URL leads to."""

    def __init__(self, url: str) -> None:
        parse: Callable[[str], Options | None] = url_to_dict
        try:
            options = parse(url)
        except Exception:
            options = None
        if not options:
            raise BadUrl("isn't the URL of a service that Apprise knows")
        self._options, self._plugin = options, N_MGR[options["schema"]]
        self._kind: str = self._plugin.__module__.split(".")[2]
        self.name = str(self._plugin.service_name)
        if not self._plugin.enabled:
            raise BadUrl(f"is for {self.name}, which needs a package that isn't installed")
        try:
            self._create(self._plugin, options)
        except Exception:
            raise BadUrl(f"has a missing or wrong part for {self.name}") from None

    @property
    def pages(self) -> bool:
        return self._kind in (*_KEY_OPTIONS, *_ALERT_APIS, *_OPEN_ONLY)

    @property
    def is_webhook(self) -> bool:
        """Whether a program reads it, and not a person."""
        return self._kind in _WEBHOOKS

    def send(self, notice: Notice, reached: set[Hashable]) -> bool:
        """Send the notice, blocking, and return whether all went well.

        A URL may have several recipients. Those in `reached` are left out, and new ones added.
        """
        resolves = notice.event is Event.RESOLVED
        if resolves and self._kind in _OPEN_ONLY:
            return True
        if self._kind == "workflows":
            plugin = self._create(Teams, self._options)
            plugin.notice = notice
        else:
            plugin = self._create(self._plugin, self._options_for(notice))
        if resolves and self._kind in _ALERT_APIS:
            return self._close_by_alias(plugin, notice)
        plugin.is_delivered = lambda key, per_message=False: key in reached
        plugin.mark_delivered = lambda key, per_message=False: reached.add(key)
        title, body = notice.summary, notice.body
        if self._kind == "pagerduty":
            title, body = "", notice.summary
        elif plugin.title_maxlen <= 0:
            # The title goes at the start of the body, where it must leave room for the link.
            title = clip(title, max(40, plugin.body_maxlen - len(notice.link) - 4))
        return bool(
            plugin.notify(
                title=title,
                body=body,
                notify_type=self._type(notice),
                body_format=NotifyFormat.TEXT,
                overflow="truncate",
            )
        )

    @staticmethod
    def _create(plugin: Any, options: Options) -> Any:
        asset = AppriseAsset(
            app_id="driftgate",
            app_desc="driftgate",
            app_url="",
            image_url_mask="",
            image_url_logo="",
            interpret_emojis=False,
            # A redirect turns a POST into a GET, whose 200 would pass for a delivery.
            http_redirects=False,
        )
        return plugin(**{**_TIMEOUTS, **options, "asset": asset})

    def _type(self, notice: Notice) -> NotifyType:
        if notice.event is Event.RESOLVED:
            return NotifyType.SUCCESS
        if self.pages:
            # To a pager, success means resolve, and anything below failure may wake nobody.
            return NotifyType.FAILURE if notice.event is Event.OPENED else NotifyType.INFO
        return _TYPES.get(notice.tone, NotifyType.INFO)

    def _options_for(self, notice: Notice) -> Options:
        """Return the URL's options, with what the notice adds."""
        options, kind = dict(self._options), self._kind

        def unless_given(**defaults: str) -> None:
            options.update({name: options.get(name) or each for name, each in defaults.items()})

        def graded(critical: str, urgent: str, routine: str) -> str:
            if notice.event is not Event.OPENED:
                return routine
            return critical if notice.tone is Tone.DANGER else urgent

        if kind in _KEY_OPTIONS:
            options |= {_KEY_OPTIONS[kind]: notice.key, "action": "map"}
        if notice.link and "click" in self._plugin.template_args:
            options["click"] = notice.link
        if kind == "pagerduty":
            unless_given(
                severity=graded("critical", "error", "info"),
                source="driftgate",
                component="driftgate",
            )
            options["details"] = {**options["details"], "details": notice.body}
        elif kind in _ALERT_APIS:
            unless_given(priority=graded("P1", "P2", "P5"))
            # Without `batch` each responder gets a request, and all but the first are duplicates.
            options |= {"alias": notice.key, "action": "new", "batch": True}
        elif kind == "ntfy":
            unless_given(priority=graded("max", "high", "default"))
        elif self.is_webhook:
            incident = "" if notice.event is Event.ROUTINE else notice.key
            fields = {"event": notice.event.value, "incident": incident, "link": notice.link}
            options["payload"] = {**fields, **options["payload"]}
        return options

    def _close_by_alias(self, plugin: Any, notice: Notice) -> bool:
        """Close an alert. Apprise would go by a request's ID, which a restart forgets."""
        url = f"{_ALERT_APIS[self._kind][plugin.region_name]}/{quote(notice.key, safe='')}/close"
        note = {"source": "driftgate", "note": notice.summary}
        closed, _request = plugin._fetch(requests.post, url, note, {"identifierType": "alias"})
        return bool(closed)
