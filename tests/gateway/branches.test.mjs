import assert from "node:assert/strict";
import { afterEach, describe, test } from "node:test";
import { Chat, recordOf, spoilThinking } from "./rig/chat.mjs";
import { cleanup, restore } from "./rig/ocm.mjs";
import { messagesOf, outline, said } from "./rig/outline.mjs";
import { assertStoreSound, gateway, sqlite } from "./rig/world.mjs";

const sqliteOnly = { skip: !sqlite && "SQLite stores only" };
const everyMessage = (chat) => outline(messagesOf(chat.records()));

/** Has the gateway go back to just before `turn`, which leaves it and what followed on a dead branch. */
async function rewind(chat, turn) {
  await gateway.client.call("sessions.rewind", { sessionKey: chat.key, entryId: recordOf(chat.records(), turn.labels[0]).id });
  await chat.history();
}

describe("branches and resets", () => {
  afterEach(assertStoreSound);

  test("a cleanup keeps the active branch, and restore brings back the dead one as dead", sqliteOnly, async () => {
    const chat = new Chat("branch");
    const [first, second, ...dead] = await chat.sayAll("", "@@exec=3", "", "@@exec=3");
    await rewind(chat, dead[0]);
    const branch = await chat.continuesFrom(first, second);

    await cleanup(chat.key, "--keep", 6);
    const since = await chat.continuesFrom(second, branch);

    await restore(chat.key);
    await chat.continuesFrom(first, second, branch, since);
    assert.deepEqual(everyMessage(chat), said(chat.turns));
  });

  test("the same where the rewind is the last record", sqliteOnly, async () => {
    const chat = new Chat("rewound");
    const [first, second, dead] = await chat.sayAll("", "@@exec=3", "");
    await rewind(chat, dead);

    await cleanup(chat.key, "--keep", 4);
    const since = await chat.continuesFrom(second);

    await restore(chat.key);
    await chat.continuesFrom(first, second, since);
  });

  // From 2026.7 on, a gateway whose thinking was refused appends the history again without it, as a new branch.
  test("history that the gateway has rewritten counts once", { skip: gateway.release < 202607 && "this version does not rewrite" }, async () => {
    const chat = new Chat("rewritten");
    const old = await chat.sayAll("", "@@think @@exec=3", "");
    await chat.plant(spoilThinking);
    const healed = await chat.attempt();
    assert.equal(everyMessage(chat).filter((label) => label === old[2].labels[0]).length, 2);

    await cleanup(chat.key, "--keep", 8);
    const since = await chat.continuesFrom(old.slice(1), healed);

    await restore(chat.key);
    await chat.continuesFrom(old, healed, since);
  });

  test("neither a message nor a summary from before a reset comes back", sqliteOnly, async () => {
    const chat = new Chat("reset");
    await chat.sayAll("@@exec=300", "@@exec=300", "");
    await chat.compact();
    await chat.say();
    await chat.call("sessions.reset");
    const fresh = await chat.sayAll("@@exec=3", "");
    assert.deepEqual(fresh[0].context, []);

    // More than have come since the reset.
    await cleanup(chat.key, "--keep", 10);
    const since = await chat.say();
    assert.deepEqual(since.context, said(fresh));

    await restore(chat.key);
    assert.deepEqual((await chat.say()).context, said(fresh, since));
    chat.assertStored(chat.turns);
  });

  test("the messages that a daily reset carried over stay in the context", sqliteOnly, async () => {
    const chat = new Chat("daily");
    await chat.sayAll("", "", "", "", "", "");
    await chat.backdate(2);
    const morning = await chat.say();
    assert.ok(morning.context.length > 0 && morning.context.length < 10, `carried over: ${morning.context}`);

    await cleanup(chat.key, "--keep", 12);
    assert.deepEqual((await chat.say()).context, [...morning.context, ...morning.labels]);
  });
});
