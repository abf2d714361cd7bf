import re

import pytest

from driftgate_adapters.chat.discord import manifest, modals, render
from driftgate_core.messages import message as m
from tests.support import venues
from tests.support.discord import answer, labels, text_of
from tests.support.fakes import words
from tests.support.world import ANA, PROD


@pytest.fixture
async def world(on_discord):
    return await on_discord()


def mention(server):
    return f"<@{server.platform.client.user.id}>"


async def test_the_card_is_edited_and_its_thread_tells_the_story(world, server):
    await world.drift()
    assert f"<@{server.cy.id}>" in text_of(server.card())
    assert answer(await server.ana.click(server.card(), label="Approve")) == ""
    await world.work()

    assert len(server.top()) == 1 and server.thread().name == "#1 network (prod)"
    assert "Fixed and verified" in text_of(server.card()) and labels(server.card()) == []
    order = ["Full plan", "ana approved #1", "The run of #1 ended", "Output of #1", "#1 verified"]
    assert sorted(order, key=server.thread_text().index) == order


async def test_no_message_or_edit_lets_discord_parse_a_mention(world, server):
    await world.drift(a="@everyone <@&1>")
    await server.ana.click(server.card(), label="Approve")
    await world.work()
    sent = server.sent()
    assert len(sent) > 5 and all(it["allowed_mentions"] == {"parse": []} for it in sent)


async def test_a_reminder_pings_the_named_role_and_nobody_else(on_discord, server):
    world = await on_discord(prod='ping = "ROLE"')
    await world.drift()
    world.clock.advance(hours=3)
    await world.work()
    (pinging,) = (it for it in server.sent() if it.get("content"))
    assert pinging["content"].endswith(server.sre.mention) and "still needs" in pinging["content"]
    assert pinging["allowed_mentions"] == {"parse": [], "roles": [server.sre.id]}


async def test_a_button_and_an_open_form_outlive_a_restart(world, server):
    await world.drift()
    form = await server.ana.click(server.card(), label="Decline…")
    await server.start(world)
    await server.ana.submit_modal(form, {"reason": "not now"})
    await world.drift(a="3")
    await server.start(world)
    await server.ana.click(server.card(2), label="Approve")
    await world.work()
    assert await world.states() == ["declined", "verified"]


async def test_the_verbs_past_discords_limit_are_in_a_group(world, server):
    (command,) = manifest.commands()
    assert len(command["options"]) <= 25 and len(command["options"][-1]["options"]) <= 25
    said = await server.ana.slash(server.prod, "driftgate more report", span="30d")
    assert "Report: prod, last 30d" in answer(said)


async def test_autocomplete_offers_only_what_this_channel_may_see(world, server):
    async def offered(verb, option, typed, channel=server.prod):
        choices = await server.ana.autocomplete(channel, f"driftgate {verb}", option, typed)
        return [it["value"] for it in choices]

    world.network.declared |= {f"r{number}": "1" for number in range(40)}
    world.infra["sandbox"].live["a"] = "2"
    await world.scan()
    await world.scan("sandbox")
    assert await offered("approve", "id", "") == await offered("approve", "id", "netw") == ["1"]
    assert await offered("scan", "target", "") == ["network"]
    assert len(await offered("fix", "finding", "")) == 25
    assert await offered("fix", "finding", "F1 f40") == ["F1 F40"]
    assert await offered("scan", "target", "", server.other) == []


async def test_an_action_is_completed_and_has_a_form(world, server):
    choices = await server.ana.autocomplete(server.prod, "driftgate run", "action", "sc")
    assert [it["value"] for it in choices] == ["scale"]
    lacking = await server.ana.slash(server.prod, "driftgate run", action="scale", target="network")
    form = await server.ana.click(lacking.response, label="Fill in a form…")
    await server.ana.submit_modal(form, {"workload": " Deployment/web", "replicas": "3"})
    assert world.network.orders[0].args == {"workload": "deployment/web", "replicas": "3"}


async def test_a_role_counts_until_the_run_starts(world, server):
    await world.drift()
    refused = await server.eve.click(server.card(), label="Approve")
    assert "must be listed under “approvers”" in answer(refused)
    await server.dee.click(server.card(), label="Approve")
    server.env.backend.remove_member_role(server.guild.id, server.dee.id, server.sre.id)
    await world.work()
    assert world.network.applies == [] and "no longer enough" in text_of(server.card())


async def test_a_member_of_another_server_has_no_access(world, server):
    await world.drift()
    elsewhere = server.env.create_guild("elsewhere")
    stranger = elsewhere.add_member(server.env.create_user("ana"))
    there = await stranger.slash(elsewhere.create_text_channel("prod"), "driftgate approve", id="1")
    assert "No environment is routed" in answer(there)
    await stranger.send_dm("approve 1")
    assert "has no access" in text_of(stranger.user.dm_channel.last_message)
    assert await world.states() == ["pending"]


async def test_a_mention_in_the_thread_needs_no_id_and_a_refusal_is_private(world, server):
    await world.drift()
    await server.eve.send(server.thread(), f"{mention(server)} approve")
    assert "“approvers”" in text_of(server.eve.user.dm_channel.last_message)
    await server.ana.send(server.thread(), f"never say {mention(server)} approve")
    await server.ana.send(server.thread(), f"decline would be wrong, cc {mention(server)}")
    await server.ana.send(server.thread(), "approve")
    assert await world.states() == ["pending"] and "approvers”" not in server.thread_text()

    await server.ana.send(server.thread(), f"{mention(server)}  Approve")
    await world.work()
    assert "#1 verified" in server.thread_text()


async def test_a_mention_of_the_bots_own_role_says_what_to_pick_instead(world, server):
    (role,) = (it for it in server.guild.me.roles if it.managed)
    await server.eve.send(server.prod, f"{role.mention} status")
    assert "That is my role" in text_of(server.prod.last_message)


async def test_a_private_list_turns_its_own_pages(world, server):
    world.network.declared |= {f"r{number}": "1" for number in range(20)}
    await world.scan()
    first = await server.eve.slash(server.prod, "driftgate findings")
    await server.eve.click(first.response, label="Next page")
    (private,) = (it for it in server.prod.history(viewer=server.eve) if it.flags.ephemeral)
    assert "F20" in text_of(private)


async def test_an_answer_that_outlasts_its_interaction_goes_by_direct_message(world, server):
    server.env.inject_error("PATCH", "/webhooks/*", status=401, code=50027, times=None)
    await server.ana.slash(server.prod, "driftgate scan")
    assert "network: clean" in text_of(server.ana.user.dm_channel.last_message)


async def test_a_run_reports_after_its_interaction_has_expired(world, server):
    await world.drift()
    await server.ana.click(server.card(), label="Approve")
    server.env.inject_error("*", "/webhooks/*", status=401, code=50027, times=None)
    await world.work()
    assert "#1 verified" in server.thread_text()


async def test_an_archived_thread_is_reopened_for_an_edit(world, server):
    await world.drift()
    await server.ana.click(server.card(), label="Approve")
    async with world.running():
        await world.flush()
        path = f"/channels/{server.thread().id}"
        server.env.inject_error("PATCH", f"{path}/messages/*", status=400, code=50083)
    reopened = [
        it.json for it in server.env.http_requests if (it.method, it.path) == ("PATCH", path)
    ]
    assert reopened == [{"archived": False}] and "The run of #1 ended" in server.thread_text()


async def test_a_locked_thread_sends_the_result_to_the_channel(world, server):
    await world.drift()
    path = f"/channels/{server.thread().id}/messages"
    server.env.inject_error("POST", path, status=403, code=160005, times=None)
    await server.ana.click(server.card(), label="Approve")
    await world.work()
    assert "#1 verified" in text_of(server.top()[-1])
    assert server.top()[-1].reference.message_id == server.card().id


async def test_a_deleted_card_comes_back_when_it_next_changes(world, server):
    await world.drift()
    await server.card().delete()
    await server.ana.slash(server.prod, "driftgate approve", id="1")
    await world.work()
    assert "#1 verified" in server.thread_text()
    nonces = [it["nonce"] for it in server.sent() if "nonce" in it and it["embeds"][0].get("title")]
    assert len(set(nonces)) == len(nonces) == 2


@pytest.mark.parametrize("status", [403, 503])
async def test_a_failure_reaches_the_thread_and_the_channel_once_each(world, server, status):
    world.network.fails_at = "a"
    world.clock.time = server.env.now()
    await world.drift()
    server.env.inject_error("POST", f"/channels/{server.prod.id}/messages", status=status, times=2)
    await server.ana.click(server.card(), label="Approve")
    for _ in range(3):
        await world.work()
        world.clock.advance(seconds=5)
    assert server.thread_text().count("#1 failed") == 1
    assert ["#1 failed" in text_of(it) for it in server.top()] == [False, True]


async def test_a_send_with_no_answer_is_looked_for_and_not_repeated(world, server, monkeypatch):
    http = server.platform.client.http
    send = http.send_message

    async def lose_the_answer(*args, **kwargs):
        monkeypatch.setattr(http, "send_message", send)
        await send(*args, **kwargs)
        raise ConnectionResetError

    monkeypatch.setattr(http, "send_message", lose_the_answer)
    world.clock.time = server.env.now()
    await world.drift()
    world.clock.advance(minutes=10)
    await server.ana.slash(server.prod, "driftgate decline", id="1")
    await world.work()
    assert len(server.top()) == 1 and "Declined" in text_of(server.card())


async def test_a_retry_carries_the_same_nonce_and_the_outage_shows_in_status(world, server):
    server.env.inject_error("POST", "/channels/*/messages", status=503)
    await world.drift()
    assert "can't be reached" in answer(await server.eve.slash(server.prod, "driftgate status"))
    world.clock.advance(seconds=1)
    await world.work()
    failed, again, *_ = server.sent()
    assert (
        failed["nonce"] == again["nonce"] and again["enforce_nonce"] and len(again["nonce"]) <= 25
    )


class TestBothPlatforms:
    @pytest.fixture
    async def world(self, on_discord, server, slack, stack):
        world = await on_discord(also=[PROD], prod="approvals = 2")
        self.slack = venues.OnSlack(world, slack, await venues.join_slack(world, slack, stack))
        await server.start(world)
        return world

    async def test_a_vote_on_either_updates_both_and_a_person_counts_once(self, world, server):
        await world.drift()
        await self.slack.press("ana", 1, "Approve")
        assert "Approved by: ana" in text_of(server.card())
        assert "already counted" in answer(await server.ana.click(server.card(), label="Approve"))
        await server.bob.click(server.card(), label="Approve")
        await world.work()
        assert len(world.network.applies) == 1
        assert "#1 verified" in server.thread_text() and "#1 verified" in await self.slack.shown()

    async def test_one_being_down_holds_up_nothing_on_the_other(self, world, server, slack):
        slack.faults["chat.postMessage"] = ["service_unavailable"]
        await world.drift()
        for member in (server.ana, server.bob):
            await member.click(server.card(), label="Approve")
        await world.work()
        assert "#1 verified" in server.thread_text() and slack.posts == []
        world.clock.advance(minutes=1)
        await world.work()
        assert "#1 verified" in await self.slack.shown()
        assert "reached" not in words((await world.ok(ANA, "status")).message)


async def test_doctor_names_a_missing_permission_channel_and_role(on_discord, server):
    await on_discord(also=["discord:5"], prod='ping = ["ROLE", "discord-role:6"]')
    me = server.guild.me
    await me.guild.get_channel(server.prod.id).set_permissions(
        me, attach_files=False, mention_everyone=False
    )
    checks = {it.name: (it.result, it.detail) async for it in server.platform.checkup()}
    assert checks["Discord token"][0] == "ok" and "mention it" in checks[server.role][1]
    assert checks[server.channel] == ("failed", "Give the bot Attach Files in this channel.")
    assert "invite it: https://discord.com/oauth2/" in checks["discord:5"][1]
    assert checks["discord-role:6"][0] == "failed"


def width(text):
    return len((text or "").encode("utf-16-le")) // 2


@pytest.mark.parametrize("over", [-1, 0, 1])
@pytest.mark.parametrize("character", ["x", "🔥", "*", "`"])
async def test_content_at_each_limit_is_rendered_within_it(character, over):
    def long(limit):
        return character * (limit + over)

    blocks = (m.verbatim(long(4096)), m.text(m.code(long(4096))), m.footnote(long(2048)))
    blocks += (m.text(long(1024)), m.bullets([m.line("item")] * 500))
    message = m.Message(long(256), blocks, m.Tone.DANGER, (m.Button(long(80), "approve 1"),))
    embeds = render.embeds(message)
    parts = [(it.title, it.description, it.footer.text) for it in embeds]
    assert len(embeds) <= 10 and sum(width(text) for part in parts for text in part) <= 6000
    assert all(width(title) <= 256 and width(body) <= 4096 for title, body, _ in parts)
    assert all(len(re.findall(r"(?<!\\)```", body)) % 2 == 0 for _, body, _ in parts)
    assert width(render.view(message).children[0].label) <= 80

    form = m.Form(long(45), "Go", "decline 1", blocks, (m.Field("reason", long(45)),))
    modal = modals.modal(form).to_dict()
    about, field = modal["components"]
    assert width(modal["title"]) <= 45 and width(field["label"]) <= 45
    assert width(about["content"]) <= 4000


def test_a_thread_is_named_by_its_topic_whatever_the_title_says():
    card = m.Message("#7 Proposed say: hello: web (prod)", topic="#7 web (prod)")
    assert render.thread_name(card) == "#7 web (prod)"
    assert render.thread_name(m.Message("x" * 200)).startswith("xxx")
    assert len(render.thread_name(m.Message("x" * 200))) <= 100
    assert render.thread_name(m.say("No title")) == "driftgate"
