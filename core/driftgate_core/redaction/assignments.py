"""Secrets that follow their name, in settings files, scripts, command lines and tools' output."""

import re
from collections.abc import Iterator

from driftgate_core.redaction.names import Naming, is_named_secret, naming
from driftgate_core.redaction.values import HIDDEN, Span, is_everyday, is_readable, looks_generated

# Nearly all text has none of these, and is passed over.
_CLUE = re.compile(r"pass|pw|secret|token|key|auth|cred|psk|salt|sig|cookie|_pat|encrypt|community")
_NAME = re.compile(r"[\w.-]++")
_QUOTE = r"""\\{0,3}+["']"""
_SIGN = re.compile(
    rf"(?:{_QUOTE}\]?|: (?:str|[Ss]tring)(?= ?=))?+"
    r"""([ \t]*+(?:=>|[:?]=|=(?![=~])|:(?!:)|(?:\|\||\?\?)(?= ?["']))[ \t]*+)"""
)
# A name and its value as two settings, in YAML, JSON, HCL or XML, or as two arguments of a call.
_VALUE_BESIDE = re.compile(
    rf"(?:{_QUOTE})?+[\s,+-]{{1,80}}+(?:{_QUOTE})?+(?:Parameter)?[Vv]alue"
    rf"(?:{_QUOTE})?+[ \t]*+[:=][ \t]*+"
    r"""|</(?:name|key)>\s{0,80}+<(?:value|string)>"""
)
_DEFINED = re.compile(
    r"""(?:define|[Ee]nv|[gs]etProperty|environ\.(?:get|setdefault)|ENV\.fetch)\(\s?["']$"""
)
_NEXT_ARGUMENT = re.compile(r"""["'],\s*+(?=["'])""")
_ELEMENT = re.compile(r"""(?:["']|(?: [\w:-]++="[^"<>]*+")*+)>(?:<!\[CDATA\[)?""")
# A long key's closing tag may be out of sight.
_ELEMENT_TEXT = re.compile(r"\s*+((?:[^<\]]|\](?!\]>))++(?=</|\]\]>)|[^\s<]{60}[^<]*+)")
_AFTER_FLAG = re.compile(
    rf"(?:{_QUOTE})?+(?:,\s*+|[ \t]*+\r?\n[ \t+-]*(?<=- )|[ \t]++(?:\\\n\s*+)?)"
)
_SPACE = re.compile(r"[ \t]++(?:(?:is|was|to)[ \t]++(?:now[ \t]++)?)?")
# Indentation, the marks of a list, a comment or a patch, and words that declare a variable.
_LINE_START = re.compile(
    r"[\s#;+-]*+(?:(?:ENV|ARG|SetEnv|set|[a-z]{3,7}_(?:param|set_header)|RequestHeader set"
    r"|aws configure set|git config(?: --[a-z]++)?) ++\$?)?"
)
_LONGEST_INDENT = 80
# This much after a name decides whether a secret follows.
_LOOK_AHEAD = 400
_OPENING = re.compile(_QUOTE)
_QUOTED = {
    '"': re.compile(r'(?:[^"\\\n]|\\.)*+'),
    "'": re.compile(r"""(?:[^'\n]|''|'"'"'|'\\'')*+"""),
}
_TRIPLE_QUOTED = re.compile(r"""("{3}|'{3})\s*+(.*?\S)(?:\s*+\1|\s*+\Z)""", re.S)
# In YAML and JSON: one value, or a list of them, on the lines below its name.
_SCALAR = r"""(?:"[^"\n]*+"|[^\s:#{\[]++)(?=[ \t,]*+(?:\r?\n|\Z))"""
_BELOW = re.compile(rf"\r?\n(?:[ \t]*+- ({_SCALAR}(?:\s++- {_SCALAR})*+)|[ \t]++({_SCALAR}))")
_ESCAPED_QUOTED = re.compile(r"""(?:[^\\\n]|\\++(?!["']))*+""")
_BLOCK = re.compile(r"(?:[|>][+-]?|<<-?(\w++))[ \t]*+\r?\n")
_LINE = re.compile(r"([ \t]*+)([^\n]*+)\n?")
# A template or a command counts as one piece, though it has spaces.
_EXPRESSION = r"\$?\{\{[^{}\n]*+\}\}|\$\([^()\n]*+\)|\$\{[^{}\n]*+\}"
_WORD = re.compile(rf"(?:{_EXPRESSION}|\\ |\S)++")
# Up to a comment, the next setting, or the next command.
_REST_OF_LINE = re.compile(r"(?:\S++|(?<!;)[ \t]++(?![#;|]|&&|\.?/|[\w.-]++=|\r?\n|\Z))++")
_COMMAND = re.compile(r"(?:\$?\$\(|`)[a-z./][\w./-]{1,80}+ ")
_UP_TO = {
    "?": re.compile(r"""[^\s&"']++"""),
    "&": re.compile(r"""[^\s&"']++"""),
    ";": re.compile(r"""[^\s;"]++"""),
    '"': re.compile(r'(?:[^\s"\\]|\\[^"n])++'),
    "'": re.compile(r"[^\s']++"),
}
_CLOSING = re.compile(r"""(?:\\?["'](?:[,;)\]}]|$)|[,;]$|[,;](?=[A-Za-z_ ]{2,30}=[^=])|&&)""")
_ENDS_LINE = re.compile(r"[ \t;]*+(?:#|\r?\n|\Z)")
_PORT_OR_TAG = re.compile(r"\d{1,5}|v?\d++\.[\w.-]++|latest")
_SENTENCE = re.compile(r"[A-Z][a-z]++(?:\.\.\.| [a-z])")
_NOT_VALUES = re.compile(
    r"to|or|and|is|for|flag|option|(?:in)?(?:correct|valid)|missing|mismatch|empty|[a-z]{3,}ed"
)
_IN_COMMANDS = re.compile(
    r"""(?:mysql|mariadb)[a-z-]{0,10} [^\n|;&]{0,200}?(?<= )-p(?=\S)"""
    r"""|(?:sshpass|docker login|podman login)(?: [^\n|;&]{0,200}?)? -p ?"""
    r"""|(?:az login|registry login|mongo(?:sh|dump|restore)?)(?: [^\n|;&]{0,200}?)? -p """
    r"""(?!-|[\d.]++:\d)"""
    r"""|ldap(?:search|add|modify|delete|whoami)(?: [^\n|;&]{0,200}?)? -w """
    r"""|sqlcmd(?: [^\n|;&]{0,200}?)? -P """
    r"""|htpasswd(?= (?:-\w{1,5} )?-\w{0,4}b)(?: -[a-mo-zA-Z]{1,5}+){1,3}+ \S{1,200}+ \S{1,80}+ """
    r"""|rabbitmqctl (?:add_user|change_password) \S{1,80}+ """
    r"""|redis-cli(?: [^\n|;&]{0,200}?)? -a """
    r"""|curl(?: [^\n|;&]{0,200}?)? (?:-u|--user)[ =]["']?[\w.@-]{0,80}+:"""
    r"""|IDENTIFIED (?:WITH \w{1,40} )?BY (?=["'])|identified by (?=["'])|PASSWORD\((?=')"""
    r"""|[Aa]uthorization["']?[:= ] ?["']?(?:[Bb]earer|Basic|[Tt]oken) (?![a-z]++ )"""
)
# A password that is given to a program on its standard input.
_PIPED = re.compile(
    r"""echo (?:-n )?["']?(?:[\w.-]{1,40}+:([^\n]{1,200}?)["']? ?\| ?(?:sudo )?chpasswd"""
    r"""|([^\n|]{1,200}?)["']? ?\| ?[^\n|;&]{0,200}?(?:--password-stdin|passwd --stdin))"""
)
# cloud-init's list of users and their passwords.
_CHPASSWD = re.compile(r"chpasswd:\s++(?:expire: \w++\s++)?list: \|((?:\s++[\w.-]++:\S++)++)")
_USERS_PASSWORD = re.compile(r":(\S++)")


def _quoted(text: str, at: int) -> Span | None:
    if triple := _TRIPLE_QUOTED.match(text, at):
        return triple.span(2)
    if not (opening := _OPENING.match(text, at)):
        return None
    found = _QUOTED.get(opening[0], _ESCAPED_QUOTED).match(text, opening.end())
    return found.span() if found else None


def _word(text: str, at: int, before_name: str = "") -> Span:
    """Return an unquoted value's span.

    What precedes the name sets its end, as `?` in a URL does.
    """
    found = _UP_TO.get(before_name, _WORD).match(text, at)
    if not found:
        return at, at
    word = found[0]
    if closing := _CLOSING.search(word, 1):
        word = word[: closing.start()]
    for left, right in ("()", "[]", "{}"):
        if word.endswith(right) and left not in word:
            word = word[:-1]
    return at, at + len(word)


def _block(text: str, header: re.Match[str], indent: int) -> Span:
    """Return the span of a YAML block or a here-document."""
    start = end = 0
    for line in _LINE.finditer(text, header.end()):
        if line[2].strip():
            if line[2].strip() == header[1] or not (header[1] or len(line[1]) > indent):
                break
            start, end = start or line.start(2), line.end(2)
    return (start, end) if start else (header.end(), header.end())


class _Name:
    """A name that may be a secret's, where it stands in a text."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self.text, self.name, self.end = text, text[start:end], end
        self.before = text[max(0, start - _LONGEST_INDENT) : start].rpartition("\n")[2]
        self.previous = self.before[-1:]
        self.starts_line = _LINE_START.fullmatch(self.before) is not None

    def value(self) -> Span | None:
        text, end = self.text, self.end
        if beside := _VALUE_BESIDE.match(text, end):
            if beside[0].endswith(">"):
                return self._element(beside.end())
            return _quoted(text, beside.end()) or _word(text, beside.end())
        if sign := _SIGN.match(text, end):
            return self._assigned(sign)
        if self.previous in ("<", '"', ":") and (tag := _ELEMENT.match(text, end)):
            return self._element(tag.end())
        if _DEFINED.search(self.before) and (comma := _NEXT_ARGUMENT.match(text, end)):
            return _quoted(text, comma.end())
        if self.name.startswith("--") and (gap := _AFTER_FLAG.match(text, end)):
            return _quoted(text, gap.end()) or self._argument(gap.end())
        space = _SPACE.match(text, end)
        is_read = self.previous == "$" and not self.starts_line
        return self._after_space(space.end()) if space and not is_read else None

    def _element(self, at: int) -> Span | None:
        found = _ELEMENT_TEXT.match(self.text, at)
        return (found.start(1), found.start(1) + len(found[1].rstrip())) if found else None

    def _argument(self, at: int) -> Span | None:
        start, end = _word(self.text, at)
        word = self.text[start:end]
        return (
            None
            if word.startswith(("-", "|", "<", ">")) or _NOT_VALUES.fullmatch(word)
            else (start, end)
        )

    def _assigned(self, found: re.Match[str]) -> Span | None:
        text, sign, at = self.text, found[1], found.end()
        is_quoted = found.start(1) > self.end
        if sign.strip() == ":" and not is_quoted and self.previous in ("/", ":"):
            # The end of a path or an ARN.
            return None
        if quoted := _quoted(text, at):
            return quoted
        if header := _BLOCK.match(text, at):
            return _block(text, header, len(self.before) - is_quoted)
        if sign.strip() == ":" and (below := _BELOW.match(text, at)):
            return below.span(1) if below[1] else _quoted(text, below.start(2)) or below.span(2)
        start, end = _word(text, at, "" if is_quoted else self.previous)
        word = text[start:end]
        if word in ("{", "[", "(") or word.startswith(('{"', '["', "{{")):
            return None
        if sign == "=" and not (self.starts_line and self.name[0].islower()):
            # In a script, a command may follow.
            return start, end
        if sign == ":" and not is_quoted:
            # `${TOKEN:-x}` has a default, and `token:9100` is a host and its port.
            if self.before.endswith("${"):
                return (start + 1, end - word.endswith("}")) if word.startswith("-") else None
            is_a_name = naming(self.name) is not Naming.PASSWORD and is_readable(word)
            is_a_location = _PORT_OR_TAG.fullmatch(word) or word.startswith("/")
            return None if is_a_name or is_a_location else (start, end)
        if ":" in sign and self._is_sentence(sign, start, end):
            return None
        rest = _REST_OF_LINE.match(text, at) if self.starts_line else None
        return (start, start + len(rest[0].rstrip(",;"))) if rest else (start, end)

    def _is_sentence(self, sign: str, start: int, end: int) -> bool:
        """Whether this is prose, as in “can't get token: connection refused”."""
        if self.starts_line and not sign.startswith(" ") and not self.name.istitle():
            return "." in self.name and _SENTENCE.match(self.text, start) is not None
        word = self.text[start:end]
        is_last = _ENDS_LINE.match(self.text, end) is not None
        if is_last and naming(self.name) is Naming.PASSWORD:
            return _NOT_VALUES.fullmatch(word) is not None
        return is_readable(word) and word.strip(".").replace("'", "").isalpha()

    def _after_space(self, at: int) -> Span | None:
        """Return a value that follows a space, as in redis.conf, .netrc, SQL or typed text."""
        text, quoted = self.text, _quoted(self.text, at)
        start, end = quoted or _word(text, at)
        word, is_password = text[start:end], naming(self.name) is Naming.PASSWORD
        is_a_word = self.name.lower() in ("secret", "secrets", "token", "pass")
        if quoted:
            is_a_setting = not is_a_word or text.startswith(";", end + 1)
            return quoted if is_password or (self.starts_line and is_a_setting) else None
        if self.starts_line and not is_a_word and _ENDS_LINE.match(text, end):
            is_prose = "#" in self.before and is_everyday(word.rstrip("."))
            return None if is_prose or _NOT_VALUES.fullmatch(word) else (start, end)
        # A Kubernetes Secret's name often ends in a hash.
        if self.name.lower().startswith("secret") or "=" in word.rstrip("=") or "://" in word:
            return None
        return (start, end) if looks_generated(word, 7 if is_password else 12) else None


def _secret_after(text: str, name: re.Match[str]) -> Span | None:
    """Return the secret after a name.

    Only a secret is read to its end, since reading on from every name would take too long.
    """
    offset = max(0, name.start() - _LONGEST_INDENT)
    near = text[offset : name.end() + _LOOK_AHEAD]
    if not (span := _Name(near, name.start() - offset, name.end() - offset).value()):
        return None
    start, end = offset + span[0], offset + span[1]
    if text.startswith(HIDDEN, start) or not is_named_secret(name[0], text[start:end]):
        return None
    may_go_on = end > name.end() + _LOOK_AHEAD - _LONGEST_INDENT
    whole = _Name(text, *name.span()).value() if may_go_on else None
    start, end = whole or (start, end)
    # A reviewer must see a command that would fill in the value. Single quotes run none.
    command = None if text[start - 1] == "'" else _COMMAND.search(text, start, end)
    end = command.start() if command else end
    return (start, end) if start < end else None


def _after_names(text: str) -> Iterator[Span]:
    at = 0
    while name := _NAME.search(text, at):
        at = name.end()
        if naming(name[0]) is not Naming.NOTHING and (span := _secret_after(text, name)):
            yield span
            at = span[1]


def _in_commands(text: str) -> Iterator[Span]:
    at = 0
    while found := _IN_COMMANDS.search(text, at):
        start, at = _quoted(text, found.end()) or _word(text, found.end())
        if is_named_secret("password", text[start:at]):
            yield start, at


def _beside_commands(text: str) -> Iterator[Span]:
    for piped in _PIPED.finditer(text):
        yield piped.span(piped.lastindex or 0)
    for users in _CHPASSWD.finditer(text):
        yield from (each.span(1) for each in _USERS_PASSWORD.finditer(text, *users.span(1)))


def spans(text: str) -> Iterator[Span]:
    if _CLUE.search(text.lower()):
        yield from _after_names(text)
    yield from _in_commands(text)
    if "passw" in text:
        for start, end in _beside_commands(text):
            if is_named_secret("password", text[start:end]) and not _COMMAND.search(
                text, start, end
            ):
                yield start, end
