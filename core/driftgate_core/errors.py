"""The failures that people are told about."""

from enum import StrEnum


class Code(StrEnum):
    """Why a command was refused. Scripts match on these values."""

    USAGE = "usage"
    UNKNOWN_VERB = "unknown_verb"
    BAD_PARAMETER = "bad_parameter"
    NOT_FOUND = "not_found"
    AMBIGUOUS = "ambiguous"
    FORBIDDEN = "forbidden"
    WRONG_STATE = "wrong_state"
    WRONG_PLAN = "wrong_plan"
    ALREADY_VOTED = "already_voted"
    SELF_APPROVAL = "self_approval"
    BREAK_GLASS_REQUIRED = "break_glass_required"
    POLICY_DENIED = "policy_denied"
    REASON_REQUIRED = "reason_required"
    CONFIRMATION_REQUIRED = "confirmation_required"
    OBSERVE_ONLY = "observe_only"
    NOTHING_TO_FIX = "nothing_to_fix"
    NO_PATCH = "no_patch"
    HELD_BACK = "held_back"
    NO_INVERSE = "no_inverse"
    TARGET_CHANGED = "target_changed"
    FROZEN = "frozen"
    RATE_LIMITED = "rate_limited"
    TOO_LATE = "too_late"
    TARGET_HELD = "target_held"
    TARGET_BUSY = "target_busy"
    NO_WORKER = "no_worker"
    BACKEND = "backend_error"
    CONFIG = "bad_config"
    STORE = "store_error"
    AUDIT_BROKEN = "audit_broken"
    INTERNAL = "internal_error"


class Refusal(Exception):
    """A command that won't be carried out. The text names the cause and what would work."""

    def __init__(self, code: Code, text: str, *, field: str | None = None) -> None:
        super().__init__(text)
        self.code = code
        self.field = field
        # A command whose button opens a form to correct the input.
        self.form: str | None = None


class DatabaseBusy(Refusal):
    """The database works, but another writer has kept it for too long."""

    def __init__(self) -> None:
        super().__init__(
            Code.STORE,
            "The database is busy: another writer has held it for too long. If that goes on, "
            "look for a program with an open transaction on it.",
        )


class BackendError(Exception):
    """A tool refused or broke. The text is already redacted."""


class Unset(BackendError):
    def __init__(self, key: str, variable: str) -> None:
        super().__init__(f"{key} names {variable}, which isn't set here or in .env. Set it.")


class Postponed(BackendError):
    """Someone else is changing the target, so what a plan shows now can't be trusted."""


class NoPlan(BackendError):
    """The plan has been applied already, or a newer one has taken its place."""

    def __init__(self) -> None:
        super().__init__("There is no plan to apply.")


class NoVerifyMethod(BackendError):
    def __init__(self) -> None:
        super().__init__("The result wasn't checked, because the backend has no settle method.")


class Unsettled(BackendError):
    """A change was made, but what it changed didn't become healthy."""

    def __init__(self, text: str, *, worse: bool = True) -> None:
        super().__init__(text)
        # False where things were as bad before, so that undoing it would fix nothing.
        self.worse = worse


class Unconfirmed(Unsettled):
    """A change was made, but not seen to work. `how` ends the sentence "It was applied, but …"."""

    def __init__(self, how: str, text: str) -> None:
        super().__init__(text, worse=False)
        self.how = how


class RolloutStopped(BackendError):
    """An apply went host by host, and stopped at one that wasn't verified."""

    def __init__(self, text: str, advice: str = "") -> None:
        super().__init__(text)
        self.advice = advice


class Paused(Exception):
    """An apply has come to a step that a person must take. The text says what it is."""


class ChatUnavailable(Exception):
    """A channel can't take messages for now."""

    def __init__(self, text: str, *, retry_after: float | None = None, maybe_sent: bool = False):
        super().__init__(text)
        self.retry_after = retry_after
        self.maybe_sent = maybe_sent


class MessageRejected(Exception):
    """The platform will never take this message, though it may take others."""


class MessageGone(Exception):
    """The message to be edited was deleted."""
