import asyncio
import io
import os
import pty
import signal
import termios
from contextlib import asynccontextmanager, suppress

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from rich.console import Console

from driftgate_adapters.chat.terminal.prompt import Suggestions
from driftgate_bot.chat import Conversation
from driftgate_core.commands.chat_service import ChatService
from driftgate_core.model.actor import Actor
from driftgate_core.model.proposal import State
from tests.support.processes import ME, cli, finish, start

ANA = Actor("cli:ana")
# Each new prompt turns on bracketed paste, once it is ready for keys.
READY = "\x1b[?2004h"


@pytest.mark.slow
async def test_piped_commands_run_in_turn_and_a_refusal_doesnt_end_the_chat(folder):
    script = "\ufeffscan\r\n\r\naprove 1\r\napprove 1\r\nscan"
    ran = await cli(folder, "chat", typed=script)
    assert ran.code == 0
    _, scanned, mistyped, approved, again = ran.out.split("driftgate> ")
    assert scanned.startswith("scan\n") and "#1 Drift: network" in scanned
    assert "Did you mean “approve”?" in mistyped
    assert "#1 verified" in approved and "network: clean" in again
    assert (folder / "root" / "motd.txt").read_text() == "welcome"
    assert not any(each in ran.out for each in (" \n", "\r", "\x1b", "\ufeff"))


async def test_nothing_after_quit_is_run(folder):
    ran = await cli(folder, "chat", typed=" QUIT \nscan\n")
    assert ran.code == 0 and "scan" not in ran.out.partition("QUIT")[2]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
async def test_a_signal_ends_a_chat_whose_pipe_is_silent(folder, number):
    process = await start(folder, "chat")
    process.stdin.write(b"whoami\n")
    await process.stdout.readuntil(b"driftgate> whoami")
    process.send_signal(number)
    assert await process.wait() == 130
    assert (await finish(process)).err == ""


@asynccontextmanager
async def on_a_terminal(folder):
    """Yield the process, and a function that presses keys and reads up to some words."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 60))
    env = {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    process = await start(folder, "chat", env=env, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(screen), io.FileIO(ours)
    )

    async def press(keys, *expected):
        os.write(ours, keys.encode())
        for words in expected:
            await screen.readuntil(words.encode())

    try:
        yield process, press
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
        transport.close()


async def test_a_terminal_has_tab_history_ctrl_c_and_ctrl_d(folder):
    async with on_a_terminal(folder) as (process, press):
        await press("", READY)
        await press("targ\t", "ets")
        await press("\r", "network", READY)
        await press("scan\x03", READY)
        await press("whoami\r", ME, READY)
        await press("\x04")
        assert await process.wait() == 0
    history = folder / ".driftgate" / "chat-history"
    typed = [line for line in history.read_text().splitlines() if line.startswith("+")]
    assert (typed, history.stat().st_mode & 0o077) == (["+targets", "+whoami"], 0)


@pytest.mark.slow
async def test_ctrl_c_stops_only_the_command_and_news_still_arrives(folder):
    (folder / "slow").write_text("#!/bin/sh\nexec sleep 600\n")
    (folder / "slow").chmod(0o755)
    with (folder / "driftgate.toml").open("a") as config:
        config.write(f'[targets.slow]\nkind = "terraform"\npath = "root"\nbinary = "{folder}/slow"')
    async with on_a_terminal(folder) as (process, press):
        await press("", READY)
        await press("scan slow\r", "Scanning slow")
        process.send_signal(signal.SIGINT)
        await press("", "stopped", READY)
        assert (await cli(folder, "scan", "network")).code == 3
        await press("", "#1 Drift: network", READY)
        await press("quit\r")
        assert await process.wait() == 0


class Answers:
    interactive = True

    def __init__(self, *answers):
        self._answers, self.asked = list(answers), []

    async def read(self, question):
        self.asked.append(question)
        return self._answers.pop(0)


@pytest.fixture
def say(world):
    screen = io.StringIO()
    talk = Conversation(world.ctx, ANA, Console(file=screen, width=60))

    async def send(command, prompt=None):
        before = screen.tell()
        await talk.say(command, prompt)
        return screen.getvalue()[before:]

    return send


async def test_a_scan_is_summed_up_unless_its_card_says_it_all(world, say):
    world.network.live["a"] = "2"
    first = await say("scan network")
    assert "#1 Drift" in first and "Waiting for review" not in first
    assert max(map(len, first.splitlines())) <= 60
    again = await say("scan network")
    assert "#1 Drift" not in again and "Waiting for review: #1" in again
    world.network.live["a"] = "3"
    both = await say("scan")
    assert "#2 Drift" in both and "sandbox: clean" in both


async def test_break_glass_asks_for_its_reason_and_can_be_walked_away_from(world, say):
    await world.drift()
    assert "Nothing was done" in await say("break-glass 1", Answers(None))
    assert await world.states() == [State.PENDING]

    prompt = Answers('it\'s "down" --now')
    assert "#1 verified" in await say("break-glass 1", prompt)
    assert prompt.asked == ["Why is this needed now? "]
    assert [vote.reason for vote in (await world.proposal()).votes] == ['it\'s "down" --now']
    assert "refused" not in [event.event for event in await world.events()]


async def test_a_pipe_is_never_asked_a_question(world, say):
    await world.drift()
    assert "needs a reason" in await say("break-glass 1")


async def test_completion_knows_verbs_ids_targets_options_and_extra_words(world):
    await world.drift()
    extra = {"drift": "", "drift all": ""}

    async def offered(typed, actor=ANA):
        suggestions = Suggestions(ChatService(world.ctx), actor, extra)
        found = suggestions.get_completions_async(Document(typed), CompleteEvent())
        return [typed[: len(typed) + choice.start_position] + choice.text async for choice in found]

    expected = {
        "AP": ["approve"],
        " dr": [" drift"],
        "drift ": ["drift all"],
        "approve  ": ["approve  1"],
        "approve 1 ": [],
        "scan network s": ["scan network sandbox"],
        "fix F": ["fix F1"],
        "break-glass 1 --r": ["break-glass 1 --reason"],
        "nonsense ": [],
    }
    assert {typed: await offered(typed) for typed in expected} == expected
    assert await offered("approve ", Actor("cli:stranger")) == []
