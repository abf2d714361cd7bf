"""driftgate, killed outright at one moment. `python -m tests.support.doomed MOMENT WORDS…`

A moment is "before" or "after", then the name of an audit event that is being committed, or the
start of the key of a message that is being sent.
"""

import os
import signal
import sys

from driftgate_adapters.chat.slack.chat import SlackChat
from driftgate_adapters.store.sqlite import SqliteStore
from driftgate_bot.cli import main

WHEN, WHAT = sys.argv.pop(1).split()


def doom(owner, method, is_the_one):
    original = getattr(owner, method)

    async def wrapped(self, subject):
        if WHEN == "before" and is_the_one(subject):
            os.kill(os.getpid(), signal.SIGKILL)
        result = await original(self, subject)
        if is_the_one(subject):
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, method, wrapped)


doom(SqliteStore, "_commit", lambda tx: any(each.event == WHAT for each in tx.audit.added))
doom(SlackChat, "post", lambda delivery: (delivery.key or "").startswith(WHAT))
main()
