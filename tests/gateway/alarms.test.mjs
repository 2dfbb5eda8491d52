// The first file by name, since later ones leave faults in the folder.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { gateway } from "./rig/world.mjs";

async function assertHealthy() {
  const doctor = [process.env.OCM_BIN, "doctor", "--json"];
  for (const [program, ...args] of gateway.isContained ? [doctor, [...gateway.inside(), ...doctor]] : [doctor]) {
    const { code, stdout, stderr } = await gateway.exec(program, args);
    assert.equal(code, 0, stdout + stderr);
    assert.deepEqual(JSON.parse(stdout).findings.filter((f) => f.severity !== "info"), []);
  }
}

test("a healthy folder raises no alarm, also in mid-turn, and from inside a container too", async () => {
  const chat = new Chat("healthy");
  await chat.sayAll("", "@@think @@exec=200", "");
  if (gateway.isContained) {
    assert.ok(chat.lines()[0].includes(`${gateway.home}/container/`), chat.lines()[0]);
    const [program, ...args] = gateway.inside();
    const { stdout } = await gateway.exec(program, [...args, process.env.OCM_BIN, "scan", "--json"]);
    assert.ok(JSON.parse(stdout).sessions[0].path.startsWith(`${gateway.home}/container/`), stdout);
  }
  await assertHealthy();
  await chat.during(assertHealthy);
});
