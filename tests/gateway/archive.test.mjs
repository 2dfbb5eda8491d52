import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { archive, ocm, restore, skipped } from "./rig/ocm.mjs";
import { assertStoreSound } from "./rig/world.mjs";

/** A chat last used ten days ago, with more turns than a daily reset would carry over. */
async function idleChat(name, settings) {
  const chat = new Chat(name);
  await chat.sayAll("", "@@think @@exec=200", "", "", "");
  if (settings) await chat.call("sessions.patch", settings);
  await chat.backdate(10);
  return chat;
}

describe("archive", () => {
  after(assertStoreSound);

  test("an idle chat answers afresh once archived, a muted one stays muted, and an active one is left", async () => {
    const active = new Chat("active");
    await active.say();
    const chat = await idleChat("idle");
    const muted = await idleChat("muted", { sendPolicy: "deny" });
    const ids = [chat, muted].map(({ entry }) => entry.sessionId);

    const { code, sessions, output } = await ocm("archive");
    assert.equal(code, 0, output);
    assert.deepEqual(sessions.filter((s) => s.outcome === "archived").map((s) => s.id).sort(), ids.sort(), output);
    assert.deepEqual([chat.lines(), muted.lines()], [[], []]);

    const fresh = await chat.continuesFrom();
    await chat.continuesFrom(fresh);
    await assert.rejects(muted.say(), /blocked by session policy/);
    await active.continuesFrom(...active.turns);
  });

  // Not backdated: the daily reset of 2026.4 drops these settings, with or without ocm.
  test("an archived chat keeps its model and thinking level", async () => {
    const chat = new Chat("settings");
    const sent = ({ request }) => [request.model, (request.thinking?.type ?? "disabled") !== "disabled"];
    assert.deepEqual(sent(await chat.say()), ["claude-sonnet-4-6", true]);
    await chat.call("sessions.patch", { model: "mock/claude-haiku-4-5", thinkingLevel: "off" });

    await archive(chat.key, "--threshold", 0);
    assert.deepEqual(sent(await chat.continuesFrom()), ["claude-haiku-4-5", false]);
  });

  test("a restored chat answers with its history, and is not taken straight back", async () => {
    const chat = await idleChat("restored");
    const original = chat.lines();
    await archive(chat.key);
    assert.deepEqual(chat.lines(), []);

    await restore(chat.key);
    assert.deepEqual(chat.lines(), original);
    await ocm("archive");
    await chat.continuesFrom(...chat.turns);
  });

  test("a chat that has begun a new session is replaced only on request, and neither session is lost", async () => {
    const chat = await idleChat("replaced");
    const old = [...chat.turns];
    const { sessionId } = chat.entry;
    await archive(chat.key);
    const fresh = await chat.continuesFrom();

    assert.match((await skipped("restore", sessionId)).reason, /--replace/);
    const second = await chat.continuesFrom(fresh);

    await restore(sessionId, "--replace");
    await chat.continuesFrom(old);

    await restore(chat.key, "--replace");
    await chat.continuesFrom(fresh, second);
  });

  test("a session in mid-turn is skipped with exit 3", async () => {
    const chat = new Chat("archive-busy");
    await chat.say();
    await chat.during(() => skipped("archive", chat.key, "--threshold", 0, "--wait", "3s"));
    await chat.continuesFrom(...chat.turns);
  });
});
