// Run by `run --container`: the gateway has its own PID and mount namespaces, and ocm stays outside.
import assert from "node:assert/strict";
import fs from "node:fs";
import { after, describe, test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { archive, cleanup, ocm, restore, skipped } from "./rig/ocm.mjs";
import { said, spoken } from "./rig/outline.mjs";
import { assertStoreSound, gateway, sqlite, store } from "./rig/world.mjs";

const filesOnly = { skip: sqlite && "file stores only" };

async function chatOf(name) {
  const chat = new Chat(name);
  await chat.sayAll("", "@@think @@exec=200", "", "");
  return chat;
}

async function assertHealthy() {
  const { findings, code, output } = await ocm("doctor");
  assert.deepEqual([code, findings.filter((f) => f.severity !== "info")], [0, []], output);
}

describe("from outside a container", () => {
  after(assertStoreSound);

  test("a cleanup and its undo", async () => {
    const chat = await chatOf("cleaned");
    const [...turns] = chat.turns;
    await cleanup(chat.key, "--keep", 4, "--no-digest");
    const next = await chat.continuesFrom(turns.slice(2));
    await restore(chat.key);
    await chat.continuesFrom(turns, next);
  });

  test("a rewind and a redaction, their undo, and forgetting", async () => {
    const chat = await chatOf("rewound");
    const [...turns] = chat.turns;
    const { run } = await cleanup(chat.key, "--rewind", 1, "--redact-text", "worker=3");
    const next = await chat.continuesFrom(turns.slice(0, 3));
    await restore("--run", run);
    const last = await chat.continuesFrom(turns, next);
    const { code, removed, output } = await ocm("forget", chat.key, "--yes");
    assert.ok(code === 0 && removed.length, output);
    await chat.continuesFrom(turns, next, last);
  });

  test("a turn in flight is left alone, and keeps its lock", async () => {
    const chat = await chatOf("busy");
    await chat.during(async () => {
      await skipped("cleanup", chat.key, "--keep", 2, "--wait", "3s");
      const before = fs.readdirSync(`${gateway.state}/agents/main`, { recursive: true }).filter((name) => name.endsWith(".lock"));
      await ocm("doctor", "--fix", "--wait", "0s");
      for (const name of before) assert.ok(fs.existsSync(`${gateway.state}/agents/main/${name}`), name);
    });
    await chat.continuesFrom(...chat.turns);
  });

  test("an archive and its undo, which is undone and redone", async () => {
    const chat = await chatOf("archived");
    await archive(chat.key);
    await restore("--run", "last");
    await restore("--run", "last");
    assert.deepEqual(chat.lines(), []);
    await restore(chat.key);
    assert.ok(!JSON.stringify(chat.entry).includes(gateway.state), "the entry has the host's path");
    await chat.continuesFrom(...chat.turns);
    await assertHealthy();
  });

  test("a restore in place of a newer session", async () => {
    const chat = await chatOf("replaced");
    const [old, { sessionId }] = [[...chat.turns], chat.entry];
    await archive(chat.key);
    await chat.continuesFrom();
    await restore(sessionId, "--replace");
    await chat.continuesFrom(old);
  });

  test("a repair of a transcript and its undo", async () => {
    const chat = await chatOf("repaired");
    await chat.plant((records) => (records.find((r) => r.message?.role === "toolResult").message.toolCallId = "gone"));
    const broken = chat.lines();
    assert.equal((await ocm("doctor", chat.key, "--fix")).code, 0);
    assert.notDeepEqual(chat.lines(), broken);
    await restore("--run", "last");
    assert.deepEqual(chat.lines(), broken);
    await restore("--run", "last");
    assert.deepEqual(spoken((await chat.say()).context), spoken(said(chat.turns.slice(0, -1))));
  });

  test("a repair of the index is undone after the gateway has written it", filesOnly, async () => {
    const [lost, other] = [await chatOf("lost"), await chatOf("other")];
    await lost.flush();
    const before = lost.entry;
    fs.rmSync(store.file(lost.key));
    await lost.flush();
    store.backdate(lost.key, Date.now() - 3_600_000, ["updatedAt", "lastInteractionAt"]);
    const fix = await ocm("doctor", "--fix");
    assert.notEqual(lost.entry?.sessionFile, before.sessionFile, fix.output);
    await other.continuesFrom(...other.turns);
    await restore("--run", "last");
    assert.equal(lost.entry.sessionFile, before.sessionFile);
    await other.continuesFrom(...other.turns);
  });
});
