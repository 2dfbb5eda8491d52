import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { BoundJob } from "./rig/job.mjs";
import { cleanup, ocm } from "./rig/ocm.mjs";
import { messagesOf, outline, said, spoken } from "./rig/outline.mjs";
import { anyOf, assertNoHole, race } from "./rig/traffic.mjs";
import { assertStoreSound, gateway } from "./rig/world.mjs";

const turns = Number(process.env.SOAK_TURNS ?? 40);

/** While a chat is in the archive, only `restore` knows its name. */
const present = (chats) => chats.filter((chat) => chat.lines().length).map((chat) => chat.key);

/** This test's messages in ocm's archives and backups, read with `zstd` alone. */
async function messagesPutAway() {
  const files = fs.readdirSync(gateway.state, { recursive: true }).filter((name) => name.endsWith(".zst"));
  const { code, stdout, stderr } = await gateway.exec("zstd", ["-dc", "--long=31", ...files.map((name) => path.join(gateway.state, name))]);
  assert.equal(code, 0, stderr);
  return messagesOf(stdout.match(/^\{"type":"message".*(@@turn=|re:)soak-.*/gm).map((line) => JSON.parse(line)));
}

test(`all writing commands looped against ${turns} turns of chats and a job fail no turn and lose no message`, async (t) => {
  const trimmed = [new Chat("soak-a"), new Chat("soak-b"), new Chat("soak-c"), await BoundJob.add("soak-job")];
  const archived = [new Chat("soak-x"), new Chat("soak-y")];
  const chats = [...trimmed, ...archived];
  for (const chat of chats) await chat.sayAll("", "", "");
  const rule = ["--keep", 4, "--slim"];
  const first = await cleanup(...trimmed.map((chat) => chat.key), ...rule);
  for (const chat of archived) await cleanup(chat.key, ...rule);

  function commands() {
    return [
      ["cleanup", ...present(chats), ...rule],
      ["doctor", "--fix", ...present(chats)],
      ["restore", anyOf(trimmed).key],
      ["restore", anyOf(archived).key, "--replace"],
      ...present(archived).map((key) => ["archive", key, "--threshold", 0]),
    ];
  }
  const trimmedIds = trimmed.map((chat) => chat.entry.sessionId);
  const cleanups = [{ run: first.run, ids: trimmedIds }];
  t.diagnostic(JSON.stringify(await race({ chats, turns, commands, cleanups, atLeast: { cleaned: 5, archived: 3, restored: 5 } })));
  trimmed.forEach(assertNoHole);

  // An undo takes the later runs back too, unless its own run is undone already.
  for (const { run, ids } of cleanups) {
    const own = ids.filter((id) => trimmedIds.includes(id));
    if (!own.length) continue;
    const { code, output } = await ocm("restore", "--run", run, ...own);
    assert.equal(code, 0, output);
  }
  for (const chat of trimmed) await chat.continuesFrom(...chat.turns);

  // An archived chat starts afresh, so its history is spread over many sessions.
  const kept = new Set(outline([...(await messagesPutAway()), ...archived.flatMap((chat) => messagesOf(chat.records()))]));
  assert.deepEqual(spoken(said(...archived.map((chat) => chat.turns))).filter((label) => !kept.has(label)), [], "lost messages");
  await assertStoreSound();
});
