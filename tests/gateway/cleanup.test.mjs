import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Chat } from "./rig/chat.mjs";
import { BoundJob } from "./rig/job.mjs";
import { blocks } from "./rig/mock.mjs";
import { cleanup, skipped } from "./rig/ocm.mjs";
import { messagesOf, said } from "./rig/outline.mjs";
import { assertStoreSound, gateway } from "./rig/world.mjs";

const sentBlocks = (turn, type) => turn.request.messages.flatMap(blocks).filter((block) => block.type === type);

describe("cleanup", () => {
  after(assertStoreSound);

  test("the next turn sends just the kept messages", async () => {
    const chat = new Chat("main");
    const turns = await chat.sayAll("", "@@think @@exec=3", "", "@@think @@exec=200", "@@think");
    const { sessionId } = chat.entry;
    assert.equal(sentBlocks(turns[4], "thinking").length, 4);

    await cleanup(chat.key, "--keep", 6);
    assert.deepEqual(await chat.history(), said(turns.slice(3)));
    const next = await chat.continuesFrom(turns.slice(3));
    assert.deepEqual(sentBlocks(next, "thinking"), [], "thinking that was signed for the old context");
    assert.equal(chat.entry.sessionId, sessionId);
  });

  test("--slim shortens the tool output that the model is sent, and drops no message", async () => {
    const chat = new Chat("slim");
    const turns = await chat.sayAll("@@exec=300", "");
    const output = (turn) => JSON.stringify(sentBlocks(turn, "tool_result")[0].content);
    assert.ok(output(turns[1]).length > 10_000);

    await cleanup(chat.key, "--slim");
    const slimmed = output(await chat.continuesFrom(turns));
    assert.ok(slimmed.length < 1500, slimmed);
    assert.match(slimmed, /line 000001.*line 000300/);
  });

  test("a session just under its compaction threshold is not compacted afterwards", async () => {
    const [twin, chat] = [new Chat("threshold-twin"), new Chat("threshold")];
    for (const each of [twin, chat]) {
      await each.sayAll("@@exec=300", "@@exec=300", "@@usage=179000");
      // 2026.4 does not add the new message to the last count, so there the count itself must tip it over.
      if (gateway.release < 202607) await each.plant((records) => (messagesOf(records).at(-1).usage.totalTokens += 2000));
    }
    const long = "pad ".repeat(2000);
    assert.ok((await twin.attempt(long)).compacted, "without a cleanup, this turn compacts");

    const turns = [...chat.turns];
    await cleanup(chat.key, "--keep", 6);
    const next = await chat.say(long);
    assert.deepEqual(next.context, said(turns.slice(1)));
    chat.assertStored(turns.slice(1), next);
  });

  test("the compaction summary stays, ahead of the kept messages", async () => {
    const chat = new Chat("summary");
    await chat.sayAll("@@exec=300", "@@exec=300", "");
    await chat.compact();
    const turns = await chat.sayAll("", "@@exec=3", "");

    await cleanup(chat.key, "--keep", 6);
    const next = await chat.say();
    assert.deepEqual(next.context, ["summary", ...said(turns.slice(1))]);
    chat.assertStored(turns.slice(1), next);
  });

  test("what a compaction put out of the context stays out", async () => {
    const chat = new Chat("compacted");
    await chat.sayAll("", "@@exec=300", "@@exec=300", "");
    await chat.compact();
    const before = await chat.say();

    await cleanup(chat.key, "--keep", 12);
    const { context } = await chat.say();
    const known = [...before.context, ...before.labels];
    assert.equal(context[0], "summary");
    assert.deepEqual(context.slice(1), known.slice(1 - context.length), "the end of the old context");
    assert.deepEqual(context.slice(-2), before.labels);
  });

  test("a session in mid-turn is skipped with exit 3, and the turn ends well", async () => {
    const chat = new Chat("busy");
    const turns = await chat.sayAll("", "", "");
    const held = await chat.during(async () => {
      const before = chat.lines();
      // Longer than any quiet period: only the running turn can be the reason.
      assert.ok((await skipped("cleanup", chat.key, "--keep", 2, "--wait", "3s")).reason);
      assert.deepEqual(chat.lines().slice(0, before.length), before);
    });
    await chat.continuesFrom(turns, held);
  });

  test("a session in mid-turn is waited for", async () => {
    const chat = new Chat("awaited");
    await chat.sayAll("", "", "");
    let cleaning;
    const held = await chat.during(async () => {
      cleaning = cleanup(chat.key, "--keep", 2);
      // Waiting shows only as time passing.
      assert.equal(await Promise.race([cleaning, sleep(1000, "waiting")]), "waiting");
    });
    await cleaning;
    await chat.continuesFrom(held);
  });

  test("--job trims the session that a job is bound to, and its next run sends the kept messages", async () => {
    const job = await BoundJob.add("window");
    const runs = await job.sayAll("", "@@exec=3", "");
    await cleanup("--job", job.id, "--keep", 6);
    await job.continuesFrom(runs.slice(1));
  });
});
