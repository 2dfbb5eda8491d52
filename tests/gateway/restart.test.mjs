import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { parseLines } from "./rig/file-store.mjs";
import { archive, cleanup, ocm, restore } from "./rig/ocm.mjs";
import { until } from "./rig/wait.mjs";
import { assertStoreSound, gateway } from "./rig/world.mjs";

async function health(expected, ...args) {
  const { code, output } = await ocm("health", ...args);
  assert.equal(code, expected, output);
}

describe("a gateway that stops and starts", () => {
  test("changes made before and during the stop hold after it", async () => {
    const [before, during, undone, archived] = ["before", "during", "undone", "archived"].map((name) => new Chat(`stop-${name}`));
    for (const chat of [before, during, undone, archived]) await chat.sayAll("", "@@exec=3", "");
    await cleanup(before.key, undone.key, "--keep", 6);
    await undone.say();

    await gateway.stop();
    await cleanup(during.key, "--keep", 6);
    await restore(undone.key);
    await archive(archived.key, "--threshold", 0);
    await gateway.start();

    for (const chat of [before, during]) {
      await chat.continuesFrom(chat.turns.slice(1));
      await restore(chat.key);
    }
    await restore(archived.key);
    for (const chat of [before, during, undone, archived]) await chat.continuesFrom(...chat.turns);
    await assertStoreSound();
  });

  test("health sees it hang, go down, and come back by --recover", async () => {
    await health(0);

    gateway.signal("SIGSTOP");
    await health(3, "--timeout", "1s").finally(() => gateway.signal("SIGCONT"));
    await health(0);

    await gateway.stop("SIGKILL");
    const asked = path.join(gateway.home, "restart-wanted");
    const recover = ["--recover", `touch '${asked}'`];
    await health(3, ...recover);
    assert.ok(!fs.existsSync(asked), "it has not been down for 10 minutes");

    // The test stands in for a service manager, so that the new gateway is its own child.
    const started = until("the recovery command", () => fs.existsSync(asked)).then(() => gateway.start());
    await Promise.all([started, ocm("health", ...recover, "--after", "0s", "--confirm", "4m")]);
    await health(0);

    const log = parseLines(fs.readFileSync(path.join(gateway.state, "logs/health-check.jsonl"), "utf8"));
    assert.deepEqual(log.map((line) => line.action).filter((action) => action !== "check"), ["recovery_triggered", "recovery_success"]);
    const up = log.filter((line) => line.action === "check").map((line) => line.status === "RUNNING");
    assert.deepEqual([...up.slice(0, 4), up.at(-1)], [true, false, true, false, true]);
  });
});
