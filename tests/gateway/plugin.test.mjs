import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { after, afterEach, before, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Chat } from "./rig/chat.mjs";
import { JobsFolder } from "./rig/jobs-folder.mjs";
import { archive, cleanup, ocm, restore, skipped } from "./rig/ocm.mjs";
import { messagesOf, said } from "./rig/outline.mjs";
import { until } from "./rig/wait.mjs";
import { assertStoreSound, gateway, throughPlugin } from "./rig/world.mjs";

const pluginOnly = { skip: !throughPlugin && "with --plugin only" };
const withRewrite = { skip: pluginOnly.skip || (gateway.build < 20260903 && "2026.9.3 and later") };
const jobs = new JobsFolder(gateway);
const ask = (chat, ...job) => jobs.ask(chat.key, chat.entry.sessionId, ...job);
const hasOldRows = (chat) => chat.records().some(({ id }) => id.startsWith("ocm-cut-"));

/** Copies of the chat's first turn, as a chain to append. */
function moreTurns(chat, count) {
  const turn = chat.records().filter(({ type }) => type === "message").slice(0, 2);
  return Array.from({ length: 2 * count }, (_, n) => {
    const message = { ...turn[n % 2].message, idempotencyKey: undefined };
    return { ...turn[n % 2], message, id: `more-${n}`, parentId: `more-${n - 1}` };
  });
}

async function lengthen(chat, turns, way = "persist") {
  const { stamp } = await ask(chat, { op: "look" });
  const { now, ...trouble } = await ask(chat, { op: "append", way, stamp }, moreTurns(chat, turns));
  assert.deepEqual(trouble, {}, `at ${now}`);
  await chat.history();
}

function start(...args) {
  return spawn(process.env.OCM_BIN, args.map(String), { env: gateway.env, stdio: "ignore" });
}

/** A short job can be over before it is seen. `attempt` then returns nothing, and is made again with a new chat. */
async function caught(name, attempt) {
  for (let number = 0; number < 8; number++) {
    const result = await attempt(new Chat(`${name}-${number}`));
    if (result) return result;
  }
  assert.fail("the job was never caught");
}

describe("the plugin", pluginOnly, () => {
  after(assertStoreSound);

  test("its self-test leaves no session, and a job leaves no file", async () => {
    const chat = new Chat("tidy");
    await chat.sayAll("", "");
    await cleanup(chat.key, "--keep", 2);
    assert.deepEqual(jobs.files(), []);
    assert.ok(!hasOldRows(chat));
    assert.doesNotMatch((await ocm("scan")).output, /self-test/);
    assert.equal((await ocm("cleanup", chat.key, "--keep", 2)).sessions[0].outcome, "unchanged");
  });

  test("it carries out no job that is late, stale, not private or garbled, and the chat goes on", async () => {
    const chat = new Chat("refusals");
    await chat.say();
    const stale = (await ask(chat, { op: "look" })).stamp;
    await chat.say();
    const { stamp } = await ask(chat, { op: "look" });
    const append = (job, mode) => ask(chat, { op: "append", way: "persist", stamp, ...job }, moreTurns(chat, 1), mode);

    assert.equal((await append({ until: Date.now() - 1 })).refused, "expired");
    assert.equal((await append({ instance: "an earlier start" })).refused, "expired");
    assert.equal((await append({ stamp: stale })).refused, "changed");
    assert.equal((await ask(chat, { op: "drop", rows: 1, stamp: stale })).refused, "changed");
    assert.match((await append({}, 0o666)).error, /private/);
    assert.doesNotMatch((await jobs.post("my secret {\n")).error, /secret/);
    await chat.continuesFrom(...chat.turns);
  });

  test("the drop changes nothing in the entry that a starting job compares", async () => {
    const compared = (chat) => ({ ...chat.entry, updatedAt: undefined });
    const { chat, before } = await caught("dropped", async (chat) => {
      await chat.sayAll("", "");
      // The mock has no prices.
      await ask(chat, { op: "entry", expected: chat.entry.sessionId, set: { estimatedCostUsd: 0.5 } });
      let before;
      const watcher = jobs.onTaken("drop", 1, () => (before = compared(chat)));
      await cleanup(chat.key, "--keep", 2).finally(() => watcher.close());
      return before && { chat, before };
    });
    assert.deepEqual(compared(chat), before);
  });

  test("an append that fails half way stores nothing", async () => {
    const chat = new Chat("half");
    await chat.say();
    const { stamp } = await ask(chat, { op: "look" });
    const records = moreTurns(chat, 3);
    records[5].id = chat.records().find(({ type }) => type === "message").id;
    assert.ok((await ask(chat, { op: "append", way: "persist", stamp }, records)).error);
    await chat.continuesFrom(...chat.turns);
  });

  test("a line separator in a message does not split its record", async () => {
    const chat = new Chat("separator");
    const turns = await chat.sayAll("", "one\u2028two");
    await cleanup(chat.key, "--keep", 2);
    await chat.continuesFrom(turns[1]);
  });

  for (const [op, nth] of [["look", 1], ["entry", 1], ["append", 1], ["look", 2], ["drop", 1]]) {
    test(`ocm killed at ${op} ${nth}: the next turn sees the old context or the new, and the next run finishes`, async () => {
      const { chat, turns } = await caught(`killed-${op}-${nth}`, async (chat) => {
        const turns = await chat.sayAll("", "@@exec=3", "");
        const killed = start("cleanup", chat.key, "--keep", 2);
        const watcher = jobs.onTaken(op, nth, () => killed.kill("SIGKILL"));
        const [, signal] = await once(killed, "exit").finally(() => watcher.close());
        return signal === "SIGKILL" && { chat, turns };
      });
      await until("the plugin to finish", () => !jobs.files().some((name) => /\.(job|taken)$/.test(name)));

      const next = await chat.say();
      const isTrimmed = next.context.length < said(turns).length;
      assert.deepEqual(next.context, said(isTrimmed ? turns[2] : turns));
      assert.equal((await ocm("cleanup", chat.key, "--keep", 100)).code, 0);
      assert.ok(!hasOldRows(chat));
      assert.equal((await ocm("restore", chat.key)).code, 0);
      await chat.continuesFrom(turns, next);
    });
  }

  for (const [op, nth, delay] of [["append", 1, 400], ["look", 2, 0], ["drop", 1, 50]]) {
    test(`the gateway killed at ${op} ${nth} of an undo: all of it or none is there, and the next run finishes`, async () => {
      const { chat, last, run, stopped } = await caught(`crash-${op}`, async (chat) => {
        await chat.say();
        await lengthen(chat, 250);
        const last = await chat.say();
        const { run } = await cleanup(chat.key, "--keep", 2);
        let stopped;
        const watcher = jobs.onTaken(op, nth, () => (stopped = sleep(delay).then(() => gateway.stop("SIGKILL"))));
        await ocm("restore", "--run", run, "--wait", "3s").finally(() => watcher.close());
        return stopped && { chat, last, run, stopped };
      });
      await stopped;
      await gateway.start();
      assert.deepEqual(jobs.files(), []);

      const next = await chat.say();
      assert.ok([2, 504].includes(next.context.length), `${next.context.length} messages were sent`);
      assert.deepEqual(next.context.slice(-2), last.labels);
      assert.equal((await ocm("restore", "--run", run)).code, 0);
      assert.equal(messagesOf(chat.records()).length, 506);
    });
  }

  test("a session too long for SQL goes to the plugin unasked, and its undo needs --force", withRewrite, async () => {
    const chat = new Chat("long");
    await chat.say();
    await lengthen(chat, 5100, "sync-rewrite");
    const { run } = await cleanup(chat.key, "--keep", 2);
    gateway.setWriter(undefined);
    try {
      assert.match((await skipped("restore", "--run", run)).reason, /stall.*--force/);
      await restore("--run", run, "--force");
    } finally {
      gateway.setWriter("plugin");
    }
    assert.equal(messagesOf(chat.records()).length, 10_202);
    await cleanup(chat.key, "--keep", 2);
    await chat.history();
    await chat.say();
  });

  test("a store whose tables ocm does not understand is read, trimmed and restored through it", async () => {
    const chat = new Chat("alien");
    const turns = await chat.sayAll("", "@@exec=3", "");
    // A second state folder that shares only the plugin's jobs.
    const state = path.join(gateway.home, "alien");
    for (const folder of ["agents/main/agent", "ocm"]) fs.mkdirSync(path.join(state, folder), { recursive: true });
    new DatabaseSync(path.join(state, "agents/main/agent/openclaw-agent.sqlite")).exec("PRAGMA user_version = 42; CREATE TABLE novel (x)");
    const there = ["--state-dir", state];
    assert.equal((await ocm(...there, "scan")).code, 1);
    fs.symlinkSync(jobs.path, path.join(state, "ocm/jobs"));

    const figures = ({ sessions: [{ id, records, context_tokens }] }) => [id, records, context_tokens];
    assert.deepEqual(figures(await ocm(...there, "scan", chat.key)), figures(await ocm("scan", chat.key)));
    await cleanup(...there, chat.key, "--keep", 2);
    const since = await chat.continuesFrom(turns[2]);
    await restore(...there, chat.key);
    await chat.continuesFrom(turns, since);
  });

  test("remove and install go through openclaw", async () => {
    const settled = async (action) => {
      const { code, output } = await ocm("plugin", action);
      assert.ok([0, 3].includes(code), output);
      // Also where the gateway has followed by itself: it must still start on what is left of the config.
      await gateway.stop();
      await gateway.start();
    };
    gateway.writer = undefined;
    await settled("remove");
    assert.deepEqual((await ocm("plugin", "status")).gateways.map((row) => row.status), ["not-installed"]);
    gateway.writer = "plugin";
    await settled("install");
    gateway.setWriter("plugin");
    assert.equal((await ocm("plugin", "status")).code, 0);
  });
});

describe("a stand-in for later releases", withRewrite, () => {
  const [modeFile, verdictFile] = ["sdk-mode", "ocm/plugin-test.json"].map((name) => path.join(gateway.state, name));
  const verdict = () => JSON.parse(fs.readFileSync(verdictFile, "utf8"));

  function become(mode) {
    fs.writeFileSync(modeFile, mode);
    fs.rmSync(verdictFile, { force: true });
  }

  before(async () => {
    if (gateway.running) await gateway.stop();
    fs.copyFileSync(path.join(import.meta.dirname, "rig/newer-sdk.js"), path.join(gateway.state, "extensions/ocm/sdk.js"));
    await gateway.start();
  });
  afterEach(() => become(""));
  after(async () => {
    await gateway.stop();
    fs.copyFileSync(path.join(import.meta.dirname, "../../plugin/sdk.js"), path.join(gateway.state, "extensions/ocm/sdk.js"));
  });

  test("with only the awaited calls, a trim, an archive and their undoing work", async () => {
    const chat = new Chat("newer");
    const turns = await chat.sayAll("", "@@think @@exec=3", "");
    become("newer");
    await cleanup(chat.key, "--keep", 2);
    assert.deepEqual([verdict().ways, verdict().frees_room], [["rewrite"], true]);
    assert.equal((await ocm("cleanup", chat.key, "--keep", 2)).sessions[0].outcome, "unchanged");
    const since = await chat.continuesFrom(turns[2]);
    await restore(chat.key);
    const restored = await chat.continuesFrom(turns, since);

    await archive(chat.key, "--threshold", 0);
    await restore(chat.key);
    await chat.continuesFrom(turns, since, restored);
  });

  test("where only appending works, the context is still shortened, and that is undone", async () => {
    const chat = new Chat("no-drop");
    const turns = await chat.sayAll("", "@@exec=3", "");
    become("no-drop");
    assert.match((await cleanup(chat.key, "--keep", 2)).notes.join(), /still in the database/);
    assert.equal((await ocm("plugin", "status")).gateways[0].status, "appends-only");
    await chat.history();
    const since = await chat.say();
    assert.deepEqual(since.context, said(turns[2]));
    await restore(chat.key);
    await chat.history();
    assert.deepEqual((await chat.say()).context, said(turns, since));

    become("");
    await ocm("cleanup", chat.key, "--keep", 100);
    chat.assertStored(chat.turns);
  });

  test("where the undo fails its self-test, nothing is trimmed", async () => {
    const chat = new Chat("no-undo");
    await chat.sayAll("", "");
    become("no-undo");
    const { code, output } = await ocm("cleanup", chat.key, "--keep", 2);
    assert.equal(code, 1, output);
    assert.match(output, /failed its self-test.*in the undo/);
    assert.equal((await ocm("plugin", "status")).code, 3);
    await chat.continuesFrom(...chat.turns);
  });
});
