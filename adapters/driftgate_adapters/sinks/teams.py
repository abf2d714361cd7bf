"""Teams, through a Workflows webhook."""

from typing import Any

from apprise.plugins.workflows import NotifyWorkflows

from driftgate_adapters.sinks.notice import Notice


def _paragraph(text: str, **style: str) -> dict[str, Any]:
    return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, **style}]}


class Teams(NotifyWorkflows):  # type: ignore[no-untyped-call]
    """Sends a card of text runs. Apprise's own card would be read as Markdown and mentions."""

    notice: Notice

    def gen_payload(self, *_args: Any, **_kwargs: Any) -> dict[str, Any]:
        notice = self.notice
        button = {"type": "Action.OpenUrl", "title": "Open the card", "url": notice.link}
        card = {
            "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
            "type": "AdaptiveCard",
            "version": "1.4",
            "body": [
                _paragraph(notice.summary, weight="Bolder", size="Medium"),
                *({**_paragraph(line), "spacing": "Small"} for line in notice.details),
            ],
            "actions": [button] if notice.link else [],
            "msteams": {"width": "Full"},
        }
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return {"type": "message", "attachments": [{**attachment, "contentUrl": None}]}
