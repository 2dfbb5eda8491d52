import assert from "node:assert/strict";
import { test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { cleanup, ocm, restore } from "./rig/ocm.mjs";
import { gateway } from "./rig/world.mjs";

const { OPENCLAW_NEXT_PKG } = process.env;

// It leaves the shared gateway upgraded, so this file's name sorts last.
test("a trim through the plugin is undone after an upgrade of OpenClaw", { skip: !OPENCLAW_NEXT_PKG && "with --plugin on 2026.9.2 only" }, async () => {
  const chat = new Chat("upgraded");
  const turns = await chat.sayAll("", "@@exec=300", "");
  await cleanup(chat.key, "--keep", 2);
  const before = await chat.continuesFrom(turns[2]);

  await gateway.stop();
  gateway.use(OPENCLAW_NEXT_PKG);
  const { code, stdout, stderr } = await gateway.exec(gateway.cli, ["doctor", "--fix", "--non-interactive"]);
  assert.equal(code, 0, stdout + stderr);
  await gateway.start();
  assert.equal((await ocm("plugin", "status")).gateways[0].openclaw, "2026.9.6");

  const since = await chat.continuesFrom(turns[2], before);
  await restore(chat.key);
  await chat.continuesFrom(turns, before, since);
});
