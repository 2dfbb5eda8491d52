// Usage: node openclaw-compact.mjs PACKAGE DATABASE KEY LINES
// Starts a gateway on a copy of an agent database, and prints the seconds that OpenClaw's own trim takes there.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { Gateway } from "../tests/gateway/rig/gateway.mjs";

const [pkg, database, key, lines] = process.argv.slice(2);
const gateway = new Gateway(pkg, fs.mkdtempSync(path.join(os.tmpdir(), "compact-")));
const copy = path.join(gateway.state, "agents/main/agent/openclaw-agent.sqlite");
fs.cpSync(database, copy);
// A trim calls no model, but the config must name one.
const model = http.createServer((_, response) => response.writeHead(500).end()).unref();
await once(model.listen(0, "127.0.0.1"), "listening");
await gateway.configure(`http://127.0.0.1:${model.address().port}`);

try {
  await gateway.start();
  const began = performance.now();
  const { code, stdout, stderr } = await gateway.exec(gateway.cli, ["sessions", "compact", key, "--max-lines", lines]);
  const seconds = (performance.now() - began) / 1000;
  assert.equal(code, 0, stdout + stderr);
  const { events } = new DatabaseSync(copy, { readOnly: true }).prepare("SELECT count(*) AS events FROM transcript_events").get();
  assert.ok(events <= Number(lines) + 1, `${events} events are left: ${stdout}`);
  console.log(seconds);
} finally {
  await gateway.stop();
  fs.rmSync(gateway.home, { recursive: true });
}
