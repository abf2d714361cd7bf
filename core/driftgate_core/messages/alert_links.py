"""An alert's runbook and source. They are links if their hosts are allowed, and otherwise text."""

from collections.abc import Iterator, Sequence

from driftgate_core.messages import severities
from driftgate_core.messages.message import Block, code, joined, line, link, strong, text
from driftgate_core.model.estate import Estate
from driftgate_core.model.links import LinkKind, is_allowed
from driftgate_core.model.symptom import Symptom
from driftgate_core.text import clip

_LABELS = {LinkKind.RUNBOOK: "Runbook", LinkKind.SOURCE: "Source"}


def on_card(symptoms: Sequence[Symptom], estate: Estate, in_full: bool = False) -> Iterator[Block]:
    """Yield the URLs of the worst alert that has any. URLs are long, so a card has room for one."""
    alert = min((each for each in symptoms if each.links), key=severities.order, default=None)
    if alert is None:
        return
    urls = {kind: alert.links[kind] for kind in LinkKind if kind in alert.links}
    allowed = [kind for kind, url in urls.items() if is_allowed(url, estate.link_hosts)]
    if allowed:
        alone = all(each.about == alert.about for each in symptoms)
        label = "Links: " if alone else f"Links for {clip(alert.about, 60)}: "
        yield text(strong(label), joined((link(_LABELS[k], urls[k]) for k in allowed), " · "))
    for kind, url in urls.items():
        # A source's URL is mostly an encoded query, which nobody reads on a card.
        if kind not in allowed and (in_full or kind is LinkKind.RUNBOOK):
            why = line(" Its host isn't under “alerts.link_hosts”.") if in_full else ()
            yield text(strong(f"{_LABELS[kind]}: "), code(url if in_full else clip(url, 200)), why)
