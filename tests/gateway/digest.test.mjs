import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { textOf } from "./rig/mock.mjs";
import { cleanup, ocm, restore } from "./rig/ocm.mjs";
import { DIGEST_MARK, said } from "./rig/outline.mjs";
import { assertStoreSound } from "./rig/world.mjs";

const FACT = "The spare key is under the blue flowerpot.";
const sent = (turn) => JSON.stringify(turn.request.messages);

/** The first message of the request, which must be the only digest in it. */
function digestOf(turn) {
  assert.equal(sent(turn).split(DIGEST_MARK).length, 2, "one digest");
  return textOf(turn.request.messages[0]);
}

async function assertNothingLeftToDo(...args) {
  const again = await ocm("cleanup", ...args);
  assert.deepEqual([again.code, again.sessions.map((s) => s.outcome)], [0, ["unchanged"]], again.output);
}

describe("tokens", () => {
  after(assertStoreSound);

  test("a default cleanup halves the request, keeps a fact from the first of 60 turns, and can be undone", async () => {
    const chat = new Chat("sixty");
    // So much talk that shedding the tool output is not enough.
    const talk = "Here is some more about the garden and the house. ".repeat(48);
    const scripts = Array.from({ length: 59 }, (_, n) => `${n % 3 ? "" : "@@think @@exec=200"} ${talk}`);
    const turns = await chat.sayAll(FACT, ...scripts);

    const { run } = await cleanup(chat.key);
    await assertNothingLeftToDo(chat.key);
    // Without a rule that replaces it, the verdict above comes from the cache.
    await assertNothingLeftToDo(chat.key, "--max-tokens", "24k");
    const next = await chat.say();
    assert.ok(digestOf(next).includes(FACT));
    assert.doesNotMatch(digestOf(next), /status=ok/);
    assert.ok(sent(next).length < sent(turns.at(-1)).length / 2, `${sent(next).length} of ${sent(turns.at(-1)).length} characters`);
    assert.ok(next.context.length > 10 && !next.context.includes(turns[0].labels[0]), "the first turn has left the context");
    assert.deepEqual(next.context, said(turns).slice(-next.context.length));
    assert.ok(chat.lines().some((line) => line.includes(`re:${turns[1].name}"`)), "old words stay in the transcript");

    await restore("--run", run);
    const whole = await chat.continuesFrom(turns, next);
    assert.ok(!sent(whole).includes(DIGEST_MARK));
  });

  test("a second trim adds to the digest, after OpenClaw's own summary", async () => {
    const chat = new Chat("twice");
    await chat.sayAll("@@exec=300", "@@exec=300", "");
    await chat.compact();
    await chat.sayAll(FACT, "", "");
    await cleanup(chat.key, "--keep", 2);
    const [, last] = await chat.sayAll("The cat is called Miso.", "");
    await cleanup(chat.key, "--keep", 2);

    const next = await chat.say();
    assert.match(digestOf(next), /MOCK-SUMMARY[^]*blue flowerpot[^]*Miso/);
    assert.deepEqual(next.context, ["summary", ...last.labels]);
  });

  test("after --rewind the chat goes on from the turn before", async () => {
    const chat = new Chat("taken-back");
    const turns = await chat.sayAll("", "@@think @@exec=3", "@@exec=3", "");
    await cleanup(chat.key, "--rewind", 2);
    await chat.continuesFrom(turns.slice(0, 2));
  });

  test("after --redact-text the model is no longer sent that text", async () => {
    const chat = new Chat("redacted");
    const turns = await chat.sayAll(FACT, "@@think");
    await cleanup(chat.key, "--redact-text", "blue flowerpot");
    assert.match(sent(await chat.continuesFrom(turns)), /under the \[redacted\]\./);
  });
});
