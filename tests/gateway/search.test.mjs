import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { after, describe, test } from "node:test";
import { Chat } from "./rig/chat.mjs";
import { blocks } from "./rig/mock.mjs";
import { cleanup, ocm } from "./rig/ocm.mjs";
import { assertStoreSound, gateway, mock } from "./rig/world.mjs";

describe("what was trimmed", () => {
  after(assertStoreSound);

  test("the agent gets it back with the command that the digest names, and nothing of another chat", async () => {
    fs.symlinkSync(process.env.OCM_BIN, path.join(gateway.env.PATH.split(":")[0], "ocm"));
    await new Chat("neighbour").say("the neighbour's lighthouse is striped");
    const chat = new Chat("recall");
    await chat.sayAll("we painted the lighthouses ochre", "@@exec=300", "");
    await cleanup(chat.key, "--keep", 2);

    const turn = await chat.say("@@recall=lighthouse");
    const sent = mock.requests.findLast((r) => r.turn === turn.name).messages.flatMap(blocks);
    const output = JSON.stringify(sent.findLast((b) => b.type === "tool_result"));
    assert.match(output, /not a request.*we painted the lighthouses ochre/);
    assert.doesNotMatch(output, /striped/);
  });

  test("once it is forgotten, the chat carries on", async () => {
    const chat = new Chat("forgotten");
    const turns = await chat.sayAll("the marzipan recipe", "@@exec=3", "");
    await cleanup(chat.key, "--keep", 2, "--no-digest");
    assert.equal((await ocm("search", "marzipan")).hits.length, 1);

    const report = await ocm("forget", chat.key, "--yes");
    assert.equal(report.code, 0, report.output);
    assert.deepEqual((await ocm("search", "marzipan")).hits, []);
    await chat.continuesFrom(turns[2]);
  });
});
