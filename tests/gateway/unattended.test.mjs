// A real cron daemon calls `ocm schedule --run` each minute, beside chats, a cron job and an outage of the provider.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createServer } from "node:http";
import path from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Chat } from "./rig/chat.mjs";
import { ocm } from "./rig/ocm.mjs";
import { assertStoreSound, gateway, mock } from "./rig/world.mjs";

const MINUTE = 60_000;
const minutes = Number(process.env.UNATTENDED_MINUTES ?? 0);
const skip = !minutes && "takes half an hour; set UNATTENDED_MINUTES=30";
/** The default tiers leave no quiet chat above this. */
const BUDGET = 40_000;
const tokens = (request) => Math.ceil(JSON.stringify(request.messages).length / 4);

async function startWebhook(t) {
  const messages = [];
  const pings = [];
  const server = createServer(async (req, res) => {
    const body = Buffer.concat(await req.toArray()).toString();
    if (req.url.startsWith("/ping")) pings.push(req.url);
    else messages.push(JSON.parse(body));
    res.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return { url: `http://127.0.0.1:${server.address().port}`, messages, pings };
}

/** BusyBox's cron on a scratch folder. Returns the file that gets the output and the exit code of each run. */
async function startCron(t) {
  const [tables, log, shell] = ["crontabs", "cron.log", "bin/cron-shell"].map((name) => path.join(gateway.home, name));
  fs.mkdirSync(tables);
  fs.writeFileSync(path.join(gateway.home, "bin/crontab"), `#!/bin/sh\nexec busybox crontab -c '${tables}' "$@"\n`, { mode: 0o700 });
  fs.writeFileSync(shell, `#!/bin/sh\nHOME='${gateway.home}' /bin/sh "$@" >>'${log}' 2>&1\necho "exit $?" >>'${log}'\n`, { mode: 0o700 });
  assert.equal((await gateway.exec("sh", ["-c", `echo 'SHELL=${shell}' | crontab -`])).code, 0, "BusyBox's crontab needs root");
  const installed = await ocm("schedule", "--install", "--health");
  assert.equal(installed.code, 0, installed.output);
  const daemon = spawn("busybox", ["crond", "-f", "-L", "/dev/null", "-c", tables], { env: { PATH: "/usr/bin:/bin" }, stdio: "ignore" });
  t.after(() => daemon.kill());
  process.on("exit", () => daemon.kill());
  return log;
}

test(`cron looks after a gateway for ${minutes || 30} minutes`, { skip }, async (t) => {
  const hook = await startWebhook(t);
  // Only the times differ from the defaults. The weekly tasks are off, since this may be a Sunday.
  const schedule = { doctor: "* * * * *", idle_after: "1m", archive: false, summary: false, ping: `${hook.url}/ping` };
  fs.mkdirSync(path.join(gateway.state, "ocm"), { recursive: true });
  fs.writeFileSync(path.join(gateway.state, "ocm/config.json5"), JSON.stringify({ notify: hook.url, schedule }));
  const added = await gateway.client.call("cron.add", {
    name: "report",
    schedule: { kind: "every", everyMs: 97_000 },
    sessionTarget: "session:unattended-job",
    wakeMode: "now",
    payload: { kind: "agentTurn", message: "@@turn=job @@exec=300" },
    delivery: { mode: "none" },
  });
  const log = await startCron(t);

  const started = Date.now();
  const end = started + minutes * MINUTE;
  const outage = { from: started + 0.3 * minutes * MINUTE, to: started + 0.3 * minutes * MINUTE + 3 * MINUTE };
  // A turn may be under way when it begins, and OpenClaw rests a refused key for a while after it.
  const isInOutage = (from, to) => to >= outage.from && from <= outage.to + 2 * MINUTE;
  const failures = [];
  const afterPauses = [];
  let answered = 0;

  async function failProvider() {
    await sleep(outage.from - Date.now());
    mock.rules.outage = { status: 401, error: { type: "authentication_error", message: "invalid x-api-key" } };
    await sleep(outage.to - Date.now());
    mock.rules.outage = undefined;
  }

  async function talk(chat, pause) {
    while (Date.now() < end) {
      for (let number = 0; number < 4; number++) {
        const asked = Date.now();
        const turn = await chat.attempt("@@exec=300");
        if (number === 0 && turn.request) afterPauses.push(tokens(turn.request));
        if (!turn.error && turn.request) answered++;
        else if (!isInOutage(asked, Date.now())) failures.push(`${turn.name}: ${turn.error}`);
      }
      await sleep(Math.min(pause, Math.max(0, end - Date.now())));
    }
  }

  await Promise.all([failProvider(), ...[131, 149, 167].map((seconds) => talk(new Chat(`unattended-${seconds}`), seconds * 1000))]);

  const { entries: jobRuns } = await gateway.client.call("cron.runs", { id: added.id ?? added.job.id, limit: 200 });
  const output = fs.readFileSync(log, "utf8");
  const exits = output.match(/^exit \d+$/gm);
  const audit = fs.readFileSync(path.join(gateway.state, "logs/session-cleanup.jsonl"), "utf8");
  const cleanups = audit.match(/"action":"cleanup_session"/g).length;
  const largest = { chat: Math.max(...afterPauses), job: Math.max(...mock.requests.filter((r) => r.turn === "job").map(tokens)) };
  t.diagnostic(JSON.stringify({ runs: exits.length, cleanups, answered, jobRuns: jobRuns.length, largest }));
  for (const message of hook.messages) t.diagnostic(message.summary);

  assert.deepEqual(failures, [], "turns that failed outside the outage");
  const failedRuns = jobRuns.filter((run) => run.status !== "ok" && !isInOutage(run.runAtMs, run.runAtMs + run.durationMs));
  assert.deepEqual(failedRuns, [], "runs of the job that failed outside the outage");
  assert.deepEqual(mock.requests.filter((r) => r.rejected || r.kind === "compaction").map((r) => r.rejected ?? r.kind), []);
  assert.ok(largest.chat <= BUDGET && largest.job <= BUDGET, JSON.stringify(largest));
  assert.ok(cleanups >= minutes / 3, `only ${cleanups} cleanups`);
  assert.ok(exits.length >= minutes - 1 && exits.every((line) => /^exit [03]$/.test(line)), output);
  assert.deepEqual([...new Set(hook.pings)], ["/ping"]);
  const told = hook.messages.map((message) => [message.new.length > 0, message.ended.length > 0]);
  assert.deepEqual(told, [[true, false], [false, true]], "the outage once, and its end once");
  assert.ok(Date.parse(hook.messages[0].time) > outage.from && Date.parse(hook.messages[1].time) > outage.to);
  await assertStoreSound();
});
