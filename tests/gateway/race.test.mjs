import fs from "node:fs";
import { test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { archive, cleanup, restore } from "./rig/ocm.mjs";
import { assertNoHole, race } from "./rig/traffic.mjs";
import { until } from "./rig/wait.mjs";
import { assertStoreSound, gateway, store } from "./rig/world.mjs";

test("cleanups looped against 100 turns fail no turn and lose no message", async (t) => {
  const chats = ["a", "b", "c", "d", "e"].map((name) => new Chat(`race-${name}`));
  const rule = [...chats.map((chat) => chat.key), "--keep", 4, "--slim"];
  for (const chat of chats) await chat.sayAll("", "", "");
  const first = await cleanup(...rule);

  const commands = () => [["cleanup", ...rule]];
  t.diagnostic(JSON.stringify(await race({ chats, turns: 100, commands, atLeast: { cleaned: 20, skipped: 20 } })));
  chats.forEach(assertNoHole);

  // This undoes the later runs too.
  await restore("--run", first.run);
  for (const chat of chats) await chat.continuesFrom(...chat.turns);
  await assertStoreSound();
});

test("an edit is not hidden by the cache of a gateway that stalls just after it has written the index", { skip: gateway.release !== 202607 && "2026.7 only" }, async () => {
  const other = new Chat("stall-other");
  await other.say();
  for (let round = 0; round < 3; round++) {
    const chat = new Chat(`stall-${round}`);
    await chat.say();
    await chat.flush();
    const stalled = Promise.withResolvers();
    const watcher = fs.watch(store.dir, (_, name) => {
      if (name !== "sessions.json") return;
      gateway.signal("SIGSTOP");
      watcher.close();
      stalled.resolve();
    });
    const writing = other.call("sessions.patch", { label: `round ${round}` });
    await stalled.promise;
    const archiving = archive(chat.key);
    await until("the entry to lose its transcript", () => !chat.entry?.sessionFile).finally(() => gateway.signal("SIGCONT"));
    await writing;
    await chat.continuesFrom();
    await archiving;
  }
});
