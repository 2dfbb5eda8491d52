import assert from "node:assert/strict";
import fs from "node:fs";
import { after, describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Chat, recordOf, spoilThinking } from "./rig/chat.mjs";
import { BoundJob } from "./rig/job.mjs";
import { ocm, restore } from "./rig/ocm.mjs";
import { said, spoken } from "./rig/outline.mjs";
import { until } from "./rig/wait.mjs";
import { assertStoreSound, gateway, mock, sqlite, store } from "./rig/world.mjs";

const filesOnly = { skip: sqlite && "file stores only" };
const only20264 = { skip: gateway.release >= 202607 && "this version mends it by itself" };

async function findings(...args) {
  const report = await ocm("doctor", ...args);
  return { ...report, checks: report.findings.filter((f) => f.severity !== "info").map((f) => f.check) };
}

/** Doctor must name the fault, and --fix must leave nothing to report about that chat. */
async function mend(chat, ...checks) {
  const before = await findings(chat.key);
  for (const check of checks) assert.ok(before.checks.includes(check), before.output);
  const fix = await ocm("doctor", chat.key, "--fix");
  assert.equal(fix.code, 0, fix.output);
  const mended = await findings(chat.key);
  assert.deepEqual([mended.code, mended.checks], [0, []], mended.output);
}

async function brokenChat(name, fault) {
  const chat = new Chat(name);
  const turns = await chat.sayAll("", "@@think @@exec=3", "");
  await chat.plant((records) => fault(records, turns));
  return chat;
}

async function answersWith(chat, history) {
  assert.deepEqual(spoken((await chat.say()).context), spoken(history));
}

/** The model must refuse the chat as it is, and accept it with all its history once it is mended. */
async function refusedUntilMended(chat, why, check) {
  const refused = await chat.attempt();
  assert.match(refused.rejected[0] ?? "accepted", why);
  await mend(chat, check);
  // 2026.7 stores the message again for each retry.
  await answersWith(chat, [...said(chat.turns), ...refused.rejected.map(() => refused.labels[0])]);
}

/** Runs `work` while the mock model goes by these rules. */
async function under(rules, work) {
  Object.assign(mock.rules, rules);
  try {
    await work();
  } finally {
    for (const name of Object.keys(rules)) delete mock.rules[name];
  }
}

/** One turn fails, and doctor's first finding must be that, of this class. */
async function failsAs(chat, kind, script) {
  const turn = await chat.attempt(script);
  assert.ok(!chat.lines().at(-1).includes(`re:${turn.name}`), "the gateway has mended the chat by itself");
  const report = await findings(chat.key);
  const [first] = report.findings;
  assert.deepEqual([report.code, first?.check, first?.class], [3, "chat-failing", kind], `${report.output}${chat.lines().slice(-3).map((line) => line.slice(0, 600)).join("\n")}`);
  return first;
}

/** Runs a finding's command as it is printed. The finding must go, and the chat answer. */
async function follow(chat, { fix }) {
  const { code, stdout, stderr } = await gateway.exec("/bin/sh", ["-c", fix]);
  assert.equal(code, 0, `${fix}\n${stdout}${stderr}`);
  const { checks, output } = await findings(chat.key);
  assert.deepEqual(checks, [], output);
  const { error, rejected, request } = await chat.attempt();
  assert.deepEqual({ error, rejected }, { error: undefined, rejected: [] });
  return JSON.stringify(request.messages);
}

/** It refuses to summarize too, or the gateway would get by on its own. */
const longerThan = (bytes) => (body) =>
  !body.tools?.length || JSON.stringify(body.messages).length > bytes ? "prompt is too long: 226000 tokens > 200000 maximum" : undefined;
const holding = (text, why) => (body) => (JSON.stringify(body.messages).includes(text) ? why : undefined);

describe("doctor", () => {
  after(assertStoreSound);

  test("--fix reaches history behind a missing parent, and can be undone", filesOnly, async () => {
    const chat = await brokenChat("gap", (records, turns) => (recordOf(records, turns[2].labels[0]).parentId = "gone"));
    assert.deepEqual((await chat.say()).context, said(chat.turns[2]));
    const broken = chat.lines();

    await mend(chat, "broken-chain");
    await restore("--run", "last");
    assert.deepEqual(chat.lines(), broken);
    await mend(chat, "broken-chain");
    await chat.continuesFrom(...chat.turns);
  });

  test("--fix mends a chain that is cut in mid-turn", async () => {
    const chat = await brokenChat("cut", (records, turns) => (recordOf(records, turns[1].labels.at(-1)).parentId = null));
    await refusedUntilMended(chat, /first message must use the user role/, "broken-chain");
  });

  test("--fix mends a torn line, also once the gateway has tripped over it", filesOnly, async () => {
    const [chat, tripped] = [new Chat("torn"), new Chat("tripped")];
    for (const each of [chat, tripped]) {
      await each.sayAll("", "@@exec=3", "");
      store.writeLines(each.key, each.lines().map((line) => (line.includes('"toolResult"') ? line.slice(0, 150) : line)));
    }
    await mend(chat, "unreadable-line");
    await answersWith(chat, said(chat.turns));
    await refusedUntilMended(tripped, /first message must use the user role/, "broken-chain");
  });

  test("--fix drops thinking whose signature the model refuses", only20264, async () => {
    await refusedUntilMended(await brokenChat("signature", spoilThinking), /invalid signature/, "bad-signature");
  });

  test("--fix saves a transcript with no header from being wiped", only20264, async () => {
    const [twin, chat] = [await brokenChat("wiped", (records) => records.shift()), await brokenChat("headless", (records) => records.shift())];
    await twin.continuesFrom();
    await mend(chat, "missing-header");
    await chat.continuesFrom(...chat.turns);
  });

  test("--fix keeps the history where it mends faults that OpenClaw copes with", async () => {
    const chat = await brokenChat("pairs", (records, turns) => {
      recordOf(records, "result").message.toolCallId = "toolu_unknown";
      recordOf(records, turns[0].labels.at(-1)).message.content[0].text += " \ud83d";
    });
    await mend(chat, "orphan-result", "unanswered-call", "lone-surrogate");
    await answersWith(chat, said(chat.turns));
  });

  test("--fix rebuilds an emptied index, and the chat answers with its history", filesOnly, async () => {
    const chat = new Chat("unindexed");
    await chat.sayAll("", "@@exec=3");
    await chat.flush();
    fs.truncateSync(store.index);
    const { checks, output } = await findings();
    assert.ok(checks.includes("bad-index"), output);

    await ocm("doctor", "--fix");
    await chat.continuesFrom(...chat.turns);
  });

  test("--fix --isolate moves a bound job out of its session, and keeps its delivery", async () => {
    const job = await BoundJob.add("isolate");
    const runs = await job.sayAll("", "@@exec=3");
    assert.deepEqual(runs[1].context, said(runs[0]));
    const before = await job.definition();
    const bound = async () => (await ocm("doctor", "--job", job.id)).findings.some((f) => f.check === "job-bound-session");
    assert.ok(await bound());

    const { code, output } = await ocm("doctor", "--job", job.id, "--fix", "--isolate");
    assert.equal(code, 0, output);
    const { sessionTarget, delivery, schedule, payload } = await job.definition();
    assert.deepEqual([sessionTarget, delivery, schedule, payload], ["isolated", before.delivery, before.schedule, before.payload]);
    assert.ok(!(await bound()));
    for (const run of await job.sayAll("", "")) assert.deepEqual(run.context, []);
    job.assertStored(runs);
  });

  test("an overflow is named, and after its advice the chat answers with its history", async () => {
    const chat = new Chat("overflow");
    await chat.sayAll("The door code is 4711.", ...Array(4).fill("some more notes ".repeat(600)), "");
    await under({ refuses: longerThan(30_000) }, async () => assert.match(await follow(chat, await failsAs(chat, "overflow")), /4711/));
  });

  test("one huge pasted message is shortened, and the chat answers with its history", async () => {
    const chat = new Chat("pasted");
    await chat.sayAll("The door code is 4711.");
    await under({ refuses: longerThan(60_000) }, async () => {
      const finding = await failsAs(chat, "overflow", "a line of a log\n".repeat(5_000));
      assert.match(finding.message, /pasted/);
      assert.match(await follow(chat, finding), /4711/);
    });
  });

  test("a history that is refused for no given reason loses its newest turns", async () => {
    const poisoned = new Chat("poisoned");
    await poisoned.sayAll("The door code is 4711.", "POISON");
    await under({ refuses: holding("POISON", "the request is malformed") }, async () => {
      const finding = await failsAs(poisoned, "content");
      assert.match(finding.fix, /--rewind/);
      assert.match(await follow(poisoned, finding), /4711/);
    });
  });

  test("a tool id that the provider refuses is replaced on both sides", async () => {
    const chat = new Chat("ids");
    await chat.sayAll("", "@@exec=3");
    const id = `toolu_${"x".repeat(50)}`;
    await chat.plant((records) => {
      recordOf(records, "call").message.content.at(-1).id = id;
      recordOf(records, "result").message.toolCallId = id;
    });
    await under({ refuses: holding("xxxxxxxx", "Invalid call_id: string too long") }, async () => {
      assert.match(await follow(chat, await failsAs(chat, "content")), /tool_use.*line 000003/);
    });
  });

  test("a compaction without a summary is taken back", async () => {
    const chat = new Chat("amnesia");
    await chat.sayAll("", "", "", "");
    await chat.compact();
    await chat.plant((records) => {
      const compaction = records.findLast((r) => r.type === "compaction");
      Object.assign(compaction, { summary: "No prior history.", firstKeptEntryId: recordOf(records, chat.turns[3].labels[0]).id });
    });
    await mend(chat, "empty-summary");
    await answersWith(chat, said(chat.turns));
  });

  // 2026.9 then holds the key back for a minute.
  test("a 429 and a 401 are each named, and are no matter for --fix", async () => {
    const outages = [
      ["quota", { status: 429, error: { type: "rate_limit_error", message: "This request would exceed your rate limit." } }],
      ["auth", { status: 401, error: { type: "authentication_error", message: "invalid x-api-key" } }],
    ];
    const chats = outages.map(([kind]) => new Chat(kind));
    for (const chat of chats) await chat.say();
    for (const [at, [kind, outage]] of outages.entries()) {
      await under({ outage }, async () => assert.match((await failsAs(chats[at], kind)).fix, /openclaw /));
      assert.deepEqual((await ocm("doctor", chats[at].key, "--fix")).repairs, []);
      await until("the key to be tried again", async () => {
        await sleep(5_000);
        return !(await new Chat(`after-${Date.now()}`).deliver("@@turn=again"));
      });
    }
  });
});
