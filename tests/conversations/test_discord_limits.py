"""Buttons, modals and slash commands, at and past Discord's limits."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from driftgate_adapters.chat.discord import buttons, manifest, markup, modals, render
from driftgate_adapters.chat.discord.marks import mark_for
from driftgate_adapters.chat.discord.sending import with_file_as_text
from driftgate_core.commands.params import Param
from driftgate_core.commands.verbs import VERBS
from driftgate_core.messages import forms
from driftgate_core.messages import message as m
from tests.support.discord import answer, labels, slash_paths, text_of
from tests.support.discord_rules import command_problems

LONG = "freeze prod 1h " + "not `tonight`, ``really`` " * 8 + "end"


@pytest.fixture
async def world(on_discord):
    return await on_discord()


async def post(server, *offered):
    await server.platform.chat.post(server.delivery(m.Message("#9 Choose", buttons=offered)))
    return server.card(9)


@pytest.mark.slow
async def test_buttons_past_the_last_are_commands_to_type(world, server):
    offered = [m.Button(f"a{n}…", f"run a{n} network") for n in range(26)]
    card = await post(server, offered[0], *offered)
    assert labels(card) == [it.label for it in offered[:25]]
    assert "a25: type @driftgate run a25 network" in text_of(card)


@pytest.mark.slow
async def test_a_target_with_26_actions_lists_them_all(world, server):
    estate = world.ctx.estate
    network = estate.targets["network"]
    actions = tuple(replace(network.actions[0], name=f"a{n}") for n in range(26))
    targets = {"network": replace(network, actions=actions)}
    world.ctx = replace(world.ctx, estate=replace(estate, targets=targets))
    await server.start(world)
    listed = await server.ana.slash(server.prod, "driftgate actions", target="network")
    assert len(labels(listed.response.message)) == 25
    assert "@driftgate run a25 network" in answer(listed)


@pytest.mark.slow
async def test_a_long_command_works_as_a_button_after_a_restart(world, server):
    await world.drift()
    card = await post(server, m.Button("Other", f"{LONG}s"), m.Button("No", LONG))
    await server.start(world)
    await server.ana.click(card, label="No")
    await world.work()
    announced = text_of(server.top()[-1])
    assert "froze" in announced and " end" in announced and "ends" not in announced


@pytest.mark.slow
async def test_a_long_button_does_nothing_once_its_command_has_changed(world, server):
    await world.drift()
    card = await post(server, m.Button("No", LONG))
    card.embeds[-1].description = card.embeds[-1].description.replace("1h", "9h")
    await card.edit(embeds=card.embeds)
    assert "nothing was done" in answer(await server.ana.click(server.card(9), label="No"))
    await world.work()
    assert not any("froze" in text_of(it) for it in server.top())


@pytest.mark.slow
async def test_a_form_with_a_long_command_is_submitted_whole(world, server, monkeypatch):
    build = forms.decline

    def padded(*args):
        form = build(*args)
        return replace(form, command=form.command.replace(" ", " " * 100, 1))

    monkeypatch.setattr(forms, "decline", padded)
    await world.drift()
    form = await server.ana.click(server.card(), label="Decline…")
    await server.start(world)
    # Discord's app sends a filled-in field back by itself, and simcord doesn't.
    held = form.modal["components"][-1]["component"]
    await server.ana.submit_modal(form, {"reason": "not now", held["custom_id"]: held["value"]})
    await world.work()
    assert await world.states() == ["declined"] and "not now" in text_of(server.card())


@pytest.mark.parametrize(
    ("fields", "length", "fits"), [(0, 97, True), (5, 97, True), (4, 98, True), (5, 98, False)]
)
async def test_a_modal_has_one_to_five_parts_and_a_short_id(fields, length, fits):
    form = m.Form(
        "Run", "Go", "x" * length, (), tuple(m.Field(f"f{n}", "F") for n in range(fields))
    )
    assert modals.fits(form) == fits
    if fits:
        modal = modals.modal(form).to_dict()
        assert 1 <= len(modal["components"]) <= 5 and len(modal["custom_id"]) <= 100
    else:
        assert "f4=…" in render.embeds(modals.to_type(form))[0].description


@pytest.mark.parametrize("character", ["x", "🔥", "*", "`"])
async def test_the_largest_message_fits_in_every_form(character):
    long = character * 5000
    message = m.Message(
        long,
        (m.text(long), m.verbatim(long), m.footnote(long)),
        buttons=tuple(m.Button(long, f"{n} {character * 20 * n}") for n in range(60)),
        attachment=m.Attachment("plan", long),
        ping=tuple(f"{k}:{10**19 + n}" for k in ("discord", "discord-role") for n in range(99)),
        push=long,
    )
    mark = mark_for("nonce")
    full = render.content(with_file_as_text(message), mark)
    texts = [(it.title, it.description, it.footer.text) for it in full["embeds"]]
    assert sum(markup.width(text or "") for part in texts for text in part) <= 6000
    for form in (full, render.text_only(message, mark)):
        assert markup.width(form["content"]) <= 2000
        sent = SimpleNamespace(content=form["content"], embeds=form["embeds"])
        for button in form["view"].children:
            assert markup.width(button.custom_id) <= 100
            assert buttons.command_of(button.custom_id, sent)


@pytest.mark.parametrize(("added", "params"), [(0, 0), (60, 0), (30, 8)])
def test_every_verb_has_a_slash_command_and_none_moves(added, params):
    options = tuple(Param(f"p{n}", "x" * 200) for n in range(params))
    new = [SimpleNamespace(name=f"v{n}", summary="New.", params=options) for n in range(added)]
    commands = manifest.commands([*new, *VERBS.values()])
    assert [problem for command in commands for problem in command_problems(command)] == []
    paths = slash_paths(commands)
    assert paths.keys() == {*VERBS, *(it.name for it in new)}
    assert (
        paths["approve"] == "driftgate approve" and paths["unfreeze"] == "driftgate more unfreeze"
    )
