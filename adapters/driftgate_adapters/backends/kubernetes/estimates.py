"""Working out an object's drift without the server, when it refuses the dry run."""

import json
from dataclasses import dataclass, replace
from typing import Any

from driftgate_adapters.backends.kubernetes import additions, edits, fields, server_forms
from driftgate_adapters.backends.kubernetes.drift import DriftClassifier
from driftgate_adapters.backends.kubernetes.edits import Edit
from driftgate_adapters.backends.kubernetes.objects import LAST_APPLIED, Json, Ref, dig

_SECRET_FIELDS = ("metadata", "data", "type", "immutable")


def showable(ref: Ref, changed: list[Edit]) -> list[Edit]:
    """Leave out a Secret's misspelt fields, whose values nothing else would hide."""
    return [edit for edit in changed if ref.kind != "Secret" or edit.path[0] in _SECRET_FIELDS]


def in_stored_form(live: Json, wanted: Json) -> Json:
    """Return the wanted object, with the live values wherever the server would store the same."""
    if Ref.of(live).is_custom:
        return wanted
    same, restated = list[Edit](), list[Edit]()
    for edit in edits.between(live, wanted):
        is_whole_item = not isinstance(edit.path[-1], str) and None in (edit.before, edit.after)
        if edit.reorders or is_whole_item:
            continue
        siblings = edits.value_at(live, edit.path[:-1])
        after = server_forms.as_stored(edit.before, edit.after, edit.keys, siblings)
        if after == edit.before:
            same.append(edit)
        elif after != edit.after:
            restated.append(replace(edit, before=edit.after, after=after))
    return edits.applied(edits.undone(wanted, same), restated)


def _only_lacks_fields(live: Any, wanted: Any) -> bool:
    if isinstance(live, dict) and isinstance(wanted, dict):
        return all(_only_lacks_fields(live.get(key), inner) for key, inner in wanted.items())
    if isinstance(live, list) and isinstance(wanted, list) and len(live) == len(wanted):
        return all(map(_only_lacks_fields, live, wanted))
    return wanted is None or bool(live == wanted)


def _may_be_default(live: Json, edit: Edit) -> bool:
    """Whether the edit only removes what the server may have filled in.

    The server records its defaults as fields of the client that made the object, unless that
    client used server-side apply.
    """
    is_named = not isinstance(edit.path[-1], str) or set(edit.keys) & set(server_forms.USER_MAPS)
    if is_named or edit.reorders or not _only_lacks_fields(edit.before, edit.after):
        return False
    owners = fields.owners(live, edit.path)
    if edit.after is None and any(entry["operation"] == "Apply" for entry in owners):
        return False
    if any(entry["manager"] != fields.main_writer(live) for entry in owners):
        return False
    try:
        last_applied = json.loads(dig(live, "metadata", "annotations", LAST_APPLIED) or "{}")
    except ValueError:
        return True
    applied = edits.value_at(last_applied, edit.path)
    return applied is None or _only_lacks_fields(edit.after, applied)


@dataclass(frozen=True)
class Estimator:
    classifier: DriftClassifier

    def wanted(self, live: Json, wanted: Json) -> Json:
        """Return the wanted object, differing from the live one only by what is surely drift."""
        wanted = in_stored_form(live, wanted)
        changed = edits.between(live, wanted)
        shown = showable(Ref.of(live), changed)
        doubtful = [
            edit for edit in shown if _may_be_default(live, edit) and not self._counts(live, edit)
        ]
        address = self.classifier.cluster.address(Ref.of(live))
        for edit in doubtful:
            self.classifier.uncertain_fields.add("fields that may be defaults", address, edit)
        return edits.undone(wanted, [it for it in changed if it in doubtful or it not in shown])

    def _counts(self, live: Json, edit: Edit) -> bool:
        """Whether the field is drift even if it may be a default: it is unsafe, or a finding."""
        classifier, ref = self.classifier, Ref.of(live)

        def weakens(old: Json, new: Json) -> bool:
            return bool(classifier.security.weakened(ref.kind, old, new, hide=str))

        reported = classifier.reported.get(classifier.cluster.address(ref), ())
        return any(edits.is_within(edit.short_field, path) for path in reported) or bool(
            additions.unsafe(live, [edit], weakens)
        )
