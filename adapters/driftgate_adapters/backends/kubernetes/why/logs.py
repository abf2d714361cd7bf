"""Reading the end of a container's log, without its secrets."""

from base64 import b64decode

from driftgate_adapters.backends.kubernetes.cluster import Denied
from driftgate_adapters.backends.kubernetes.objects import Json, Ref, dig
from driftgate_adapters.backends.kubernetes.why.reader import Reader
from driftgate_core.errors import BackendError
from driftgate_core.model.diagnosis import LogTail
from driftgate_core.redaction import Redactor, is_secret_name
from driftgate_core.text import clip, printable

# More is read than is shown, so that a secret of many lines is recognized by its start.
_LINES_READ, _BYTES_READ = 200, 256 * 1024
_LINES_SHOWN, _LONGEST_LINE, _CHARACTERS_SHOWN = 15, 300, 1500
_SECONDS = 10
# A kubelet says this with status 200, in place of the log of a container that it has removed.
_REMOVED = "unable to retrieve container logs for "


def exists(container: Json) -> bool:
    """Whether the container has ever run."""
    started = container.get("state", {}).keys() & {"running", "terminated"}
    return bool(started or dig(container, "lastState", "terminated"))


def learn_short_secrets(redactor: Redactor, item: Json) -> None:
    """Learn a Secret's passwords however short they are. A log has no field to hide them by."""
    for key, encoded in (item.get("data") or {}).items():
        if item["kind"] == "Secret" and is_secret_name(key):
            redactor.learn(b64decode(encoded).decode(errors="replace").strip())


async def tail(reader: Reader, pod: Json, container: Json, *, crashed: bool) -> LogTail | None:
    """Return the end of the log: of the run that crashed, or else of the current one."""
    ref, state = Ref.of(pod), container.get("state", {})
    has_restarted = "terminated" not in state and dig(container, "lastState", "terminated")
    previous = bool(has_restarted and (crashed or "running" not in state))
    try:
        raw = await reader.cluster.read_log(
            ref,
            _SECONDS,
            container=container["name"],
            previous=str(previous).lower(),
            tailLines=str(_LINES_READ),
            limitBytes=str(_BYTES_READ),
        )
    except Denied as denied:
        reader.refused("The log", "get pods/log", ref.namespace, denied)
        return None
    except BackendError as error:
        reader.gaps.append(f"The log: {error}")
        return None
    text = raw.decode(errors="replace")
    if text.startswith(_REMOVED):
        reader.gaps.append("The log: its node no longer has it.")
        return None
    if len(raw) >= _BYTES_READ:
        # The cut may have gone through a secret, which could then not be recognized.
        text = text.rpartition("\n")[0]
        reader.gaps.append("The very end of the log: its lines are too long.")
    redacted = reader.cluster.redactor.lines(text.rstrip(), short_words=True)[-_LINES_SHOWN:]
    lines = [clip(printable(line), _LONGEST_LINE) for line in redacted]
    while sum(map(len, lines)) > _CHARACTERS_SHOWN:
        del lines[0]
    return LogTail(ref.name, container["name"], previous, tuple(lines))
