import { test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { cleanup, restore } from "./rig/ocm.mjs";
import { assertNoHole, race } from "./rig/traffic.mjs";
import { assertStoreSound } from "./rig/world.mjs";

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
