import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, describe, test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { cleanup, ocm, restore } from "./rig/ocm.mjs";
import { said } from "./rig/outline.mjs";
import { assertStoreSound, gateway, sqlite, store } from "./rig/world.mjs";

describe("restore after a cleanup", () => {
  after(assertStoreSound);

  test("with nothing since, it gives back every byte, and the next turn has the old history", async () => {
    const chat = new Chat("undo");
    const turns = await chat.sayAll("", "@@think @@exec=300", "");
    const original = chat.lines();
    await cleanup(chat.key, "--keep", 2, "--slim");
    chat.assertStored(turns[2]);

    await restore("--run", "last");
    assert.deepEqual(chat.lines(), original);
    await chat.continuesFrom(turns);
  });

  test("the next turn has the old history and the messages since; that can be undone in turn", async () => {
    const chat = new Chat("since");
    const old = await chat.sayAll("", "@@think @@exec=300", "");
    await cleanup(chat.key, "--keep", 2);
    const since = [await chat.continuesFrom(old[2]), await chat.say("@@exec=3")];

    const { run } = await restore(chat.key);
    const restored = await chat.continuesFrom(old, since);

    await restore("--run", run);
    await chat.continuesFrom(old[2], since, restored);
  });

  test("a compaction made since stays in force", async () => {
    const chat = new Chat("compacted-since");
    await chat.sayAll("", "", "@@exec=300");
    await cleanup(chat.key, "--keep", 4);
    await chat.sayAll("@@exec=300", "");
    await chat.compact();
    const before = await chat.say();

    await restore(chat.key);
    assert.deepEqual((await chat.say()).context, [...before.context, ...said(before)]);
    chat.assertStored(chat.turns);
  });

  test("a format v1 transcript that the gateway has migrated in between", { skip: sqlite && "file stores only" }, async () => {
    const chat = new Chat("v1");
    const old = await chat.sayAll("", "@@exec=3", "", "@@exec=3");
    await chat.plant(([header, ...records]) => {
      delete header.version;
      for (const record of records) Object.assign(record, { id: undefined, parentId: undefined });
    });
    await cleanup(chat.key, "--keep", 6);
    assert.equal(chat.records()[0].version, undefined);
    const since = await chat.continuesFrom(old.slice(2));
    assert.equal(chat.records()[0].version, 3);

    await restore(chat.key);
    await chat.continuesFrom(old, since);
  });
});

test("a chat carries on from a transcript that a killed run has left parked", { skip: sqlite && "file stores only" }, async () => {
  const chat = new Chat("parked");
  const old = await chat.sayAll("", "@@exec=3");
  const [file, parked] = [store.file(chat.key), path.join(gateway.state, "../parked/0badc0de")];
  fs.mkdirSync(path.dirname(parked));
  fs.renameSync(file, parked);
  fs.symlinkSync(parked, file);
  const since = await chat.continuesFrom(old);

  await ocm("cleanup", chat.key);
  assert.ok(fs.lstatSync(store.file(chat.key)).isFile());
  await chat.continuesFrom(old, since);
});
