// Usage: node plugin.mjs PACKAGE OCM RUNS SCALE
// Times writes through the plugin in one gateway, while another chat takes turn after turn.
import assert from "node:assert/strict";
import { randomInt, randomUUID } from "node:crypto";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Gateway } from "../tests/gateway/rig/gateway.mjs";
import { JobsFolder } from "../tests/gateway/rig/jobs-folder.mjs";
import { startMock } from "../tests/gateway/rig/mock.mjs";
import { until } from "../tests/gateway/rig/wait.mjs";

const [pkg, binary, runs, scale] = process.argv.slice(2);
const QUIET_PERIOD_MS = 2500;
const TURNS_AT_ONCE = 25_000;
const gateway = new Gateway(pkg, fs.mkdtempSync(path.join(os.tmpdir(), "plugin-")));
const jobs = new JobsFolder(gateway);
const mock = await startMock();
// The gateway has its own process group, so Ctrl-C does not reach it.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
process.on("exit", () => {
  gateway.signal("SIGKILL");
  fs.rmSync(gateway.home, { recursive: true, force: true, maxRetries: 3 });
});

const words = (bytes) => Array.from({ length: bytes / 6 }, () => randomInt(36 ** 4, 36 ** 4 + 3000).toString(36)).join(" ");
const median = (figures) => figures.toSorted((a, b) => a - b)[figures.length >> 1];

function* turn(outputBytes) {
  const common = { timestamp: Date.now() };
  const assistant = { ...common, role: "assistant", api: "anthropic-messages", provider: "mock", model: "claude-sonnet-4-6", usage: { input: 0, output: 0 } };
  const id = `toolu_${randomUUID().slice(-12)}`;
  yield { ...common, role: "user", content: words(60) };
  yield { ...assistant, stopReason: "toolUse", content: [{ type: "toolCall", id, name: "exec", arguments: { command: words(30) } }] };
  yield { ...common, role: "toolResult", toolCallId: id, toolName: "exec", isError: false, content: [{ type: "text", text: words(outputBytes) }] };
  yield { ...assistant, stopReason: "stop", content: [{ type: "text", text: words(120) }] };
}

/** Has the gateway store a new session of so many events, and returns its key. */
async function session(events, outputBytes) {
  const sessionId = randomUUID();
  const key = `agent:main:bench-${sessionId}`;
  const ask = (job, records) => jobs.ask(key, sessionId, job, records);
  const stampOnceIndexed = () => until("the index", async () => (await ask({ op: "look" })).stamp, 900_000);
  await ask({ op: "entry", expected: null, set: { sessionId, updatedAt: Date.now() } });
  for (let left = Math.ceil(events / 4); left > 0; left -= TURNS_AT_ONCE) {
    let parentId;
    const messages = Array.from({ length: Math.min(left, TURNS_AT_ONCE) }, () => [...turn(outputBytes)]).flat();
    const records = messages.map((message) => ({ type: "message", parentId: parentId ?? null, id: (parentId = randomUUID()), timestamp: new Date().toISOString(), message }));
    const { now, ...trouble } = await ask({ op: "append", way: "sync-rewrite", stamp: await stampOnceIndexed() }, records);
    assert.deepEqual(trouble, {}, `at ${now}`);
  }
  await stampOnceIndexed();
  return key;
}

async function otherTurn() {
  const began = performance.now();
  const { runId } = await gateway.client.call("chat.send", { sessionKey: "agent:main:other", message: "@@turn=other", idempotencyKey: randomUUID() });
  assert.equal((await gateway.client.call("agent.wait", { runId, timeoutMs: 110_000 })).status, "ok");
  return (performance.now() - began) / 1000;
}

/** The seconds that a command takes; with `beside`, also those of the other chat's slowest turn meanwhile. */
async function timed(beside, program, ...args) {
  await sleep(QUIET_PERIOD_MS);
  const began = performance.now();
  let seconds;
  const running = gateway.exec(program, args).finally(() => (seconds = (performance.now() - began) / 1000));
  let slowest = 0;
  while (beside && seconds === undefined) slowest = Math.max(slowest, await otherTurn());
  const { code, stdout, stderr } = await running;
  assert.equal(code, 0, stdout + stderr);
  return { seconds, slowest, stdout };
}

/** Every run is under the limit on memory. */
async function ocm(beside, outcome, ...args) {
  const run = await timed(beside, "sh", "-c", 'ulimit -d 256000 && exec "$0" --json "$@"', binary, ...args);
  const { sessions, notes } = JSON.parse(run.stdout);
  assert.deepEqual([sessions.map((row) => row.outcome), notes], [[outcome], []], run.stdout);
  return run;
}

const trim = (key, beside = true) => ocm(beside, "cleaned", "cleanup", key, "--keep", "100");

function row(name, timings, remark = "") {
  const [seconds, slowest] = [median(timings.map((run) => run.seconds)), Math.max(...timings.map((run) => run.slowest))];
  console.log(`  ${name.padEnd(44)}${seconds.toFixed(3).padStart(9)} s${slowest ? `, another chat's slowest turn ${slowest.toFixed(1)} s` : ""}${remark}`);
}

try {
  await gateway.configure(mock.url, { plugin: true });
  await gateway.installPlugin(binary);
  process.env.OCM_BIN = binary;
  gateway.writer = "plugin";
  await gateway.start();
  const alone = [];
  while (alone.length < 9) alone.push(await otherTurn());
  console.log(`  ${"a turn of another chat, undisturbed".padEnd(44)}${median(alone).toFixed(3).padStart(9)} s`);

  const [usual, own, theirs] = [[], [], []];
  const events = Math.ceil(30_000 * scale);
  let key;
  for (let run = 0; run < runs; run++) {
    usual.push(await trim(await session(600, 8000), false));
    theirs.push(await timed(true, gateway.cli, "sessions", "compact", await session(events, 8000), "--max-lines", "100"));
    own.push(await trim((key = await session(events, 8000))));
  }
  const ratio = median(own.map((run) => run.seconds)) / median(theirs.map((run) => run.seconds));
  row("trim 600 events to 100", usual, ", goal 1 s");
  row(`openclaw sessions compact, ${events} events`, theirs);
  row(`trim ${events} events`, own, `; ${ratio.toFixed(2)}x, goal 1.25x`);
  row("undo that", [await ocm(true, "restored", "restore", key, "--force")]);
  row(`trim ${events * 10} short events`, [await trim(await session(events * 10, 300))]);
} finally {
  await gateway.stop();
  await mock.close();
}
