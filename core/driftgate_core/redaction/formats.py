"""Secrets that their own form gives away: tokens, private keys, and passwords in URLs."""

import re
from collections.abc import Iterator

from driftgate_core.redaction.values import Span, is_no_secret, looks_generated

# Each starts with fixed text, which is quick to search for. A group marks the secret part.
_TOKENS = {
    "AWS": r"A[KS]IA[A-Z\d]{16}(?![A-Z\d])",
    "GitHub": r"gh[pousr]_[A-Za-z\d]{30,}+|github_pat_\w{30,}+",
    "GitLab": r"gl(?:pat|dt|rt|ptt|cbt|ft|oas|agent)-[\w.-]{20,}+",
    "Slack": r"xox[abeprs]-\d[A-Za-z\d-]{10,}+|xapp-\d-[A-Za-z\d-]{10,}+",
    "Slack webhook": r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/]{20,}+)",
    "Discord webhook": r"discord(?:app)?\.com/api/webhooks/\d++/([\w-]{20,}+)",
    "Teams webhook": r"webhook\.office\.com/webhookb2/([\w@/-]{20,}+)",
    "Telegram": r":(?<=\d{8}:)(AA[\w-]{33})",
    "Stripe": r"sk_(?:live|test)_[A-Za-z\d]{16,}+|rk_(?:live|test)_[A-Za-z\d]{16,}+",
    "Stripe webhook": r"whsec_[A-Za-z\d+/]{24,}+",
    "OpenAI and Anthropic": r"sk-(?:(?:proj|ant|svcacct|admin)-[\w-]{30,}+|[A-Za-z\d]{40,}+)",
    "SendGrid": r"SG\.[\w-]{22}\.[\w-]{43}",
    "Google": r"AIza[\w-]{35}|GOCSPX-[\w-]{28}|ya29\.[\w.-]{30,}+",
    "npm": r"npm_[A-Za-z\d]{36}",
    "PyPI": r"pypi-AgE[\w-]{50,}+",
    "Docker Hub": r"dckr_pat_[\w-]{20,}+",
    "Hugging Face": r"hf_[A-Za-z]{34}",
    "DigitalOcean": r"do[por]_v1_[a-f\d]{64}",
    "Grafana": r"glsa_\w{32,}+|glc_[\w+/=]{32,}+",
    "Vault": r"hv[sbr]\.[\w-]{24,}+",
    "HCP Terraform": r"atlasv1\.([\w=-]{40,}+)",
    "Tailscale": r"tskey-[a-z]++-[\w-]{20,}+",
    "age": r"AGE-SECRET-KEY-1[A-Z\d]{50,}+",
    "JWT": r"eyJ(?<![A-Za-z\d_-]eyJ)[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
    "password hash": r"\$(?:[156]|2[abxy]?|g?y|apr1|argon2(?:id?|d))\$[\w./$=,+]{12,}+",
    "HTTP header": r"Bearer ([\w.~+/=-]{8,}+)|Basic ([A-Za-z\d+/=]{12,}+)",
}
_TOKEN = re.compile("|".join(_TOKENS.values()), re.ASCII)
_KEY_START = re.compile(r"-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
# With a patch's or a comment's marks, and with line breaks as JSON writes them.
_KEY_BODY = re.compile(r"(?:[\w+/=\s\\:,#>.]|-(?!----END))*+")
# It stops before the next URL.
_AFTER_SCHEME = re.compile(r"""://((?:[^\s":]|:(?!//))++)""")
_USER = re.compile(r"[^/:\[?#]*+:(?!\d{2,5}[/?,])")
_TOKEN_AS_USER = re.compile(r"([\w.-]{16,}+)@")
_PLAINLY_A_HOST = re.compile(r"@[\w-]++(?:(?:\.[\w-]++)++(?::\d++)?|:\d++)[/?,]")
_GO_DSN = re.compile(r"(?<![^\s\"'=])[\w.-]++:(?!//)([^\s\"]{1,200}?)@(?:tcp|unix)\(")
# A line of `.pgpass`: host, port, database, user and password.
_PGPASS = re.compile(
    r"^[\w.*/-]++:(?:\d{4,5}|\*):[\w.*-]++:[\w.*@-]++:((?:[^\s:\\]|\\.)++)\r?$", re.M
)
_ORACLE = re.compile(r"jdbc:oracle:\w++:[\w$#]++/([^\s@]{1,200}+)@")


def _tokens(text: str) -> Iterator[Span]:
    for found in _TOKEN.finditer(text):
        is_header = found[0].startswith(("Bearer ", "Basic "))
        if not is_header or looks_generated(found[0]):
            yield found.span(found.lastindex or 0)


def _private_keys(text: str) -> Iterator[Span]:
    end = 0
    while (start := _KEY_START.search(text, end)) and (body := _KEY_BODY.match(text, start.end())):
        end = body.end()
        if inner := body[0].strip():
            first = body.start() + body[0].index(inner[0])
            yield first, first + len(inner)


def url_passwords(text: str) -> Iterator[Span]:
    """Yield the passwords in URLs.

    A password may have `/` and `@` in it, though it should have been escaped.
    """
    for url in _AFTER_SCHEME.finditer(text):
        start, end = url.span(1)
        if user := _USER.match(text, start, end):
            host = _PLAINLY_A_HOST.search(text, user.end(), end)
            at = host.start() if host else text.rfind("@", user.end(), end)
            if at > 0:
                yield from () if is_no_secret(text[user.end() : at]) else [(user.end(), at)]
                continue
        if (token := _TOKEN_AS_USER.match(text, start, end)) and looks_generated(token[1], 16):
            yield token.span(1)


def spans(text: str) -> Iterator[Span]:
    yield from _tokens(text)
    yield from _private_keys(text)
    if "@" in text:
        yield from url_passwords(text)
    if text.count(":") > 3:
        for pattern in (_PGPASS, _ORACLE):
            yield from (
                match.span(1) for match in pattern.finditer(text) if not is_no_secret(match[1])
            )
    if "@tcp(" in text or "@unix(" in text:
        yield from (match.span(1) for match in _GO_DSN.finditer(text) if not is_no_secret(match[1]))
