// A conversation with the gateway, seen from both ends: what the model was sent, and what was stored.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { blocks } from "./mock.mjs";
import { activeBranch, messagesOf, outline, said, withoutPluginMarks } from "./outline.mjs";
import { until } from "./wait.mjs";
import { gateway, mock, sqlite, store } from "./world.mjs";

const ENTRY_TIMES = ["updatedAt", "sessionStartedAt", "lastInteractionAt", "lastActivityAt", "startedAt", "endedAt"];

export class Chat {
  #count = 0;
  /** Every turn that was answered, oldest first. */
  turns = [];

  constructor(name) {
    this.name = name;
    this.key = `agent:main:${name}`;
  }

  /** Resolves, once the turn is over, with what went wrong, if anything. */
  async deliver(message) {
    const { runId } = await gateway.client.call("chat.send", { sessionKey: this.key, message, idempotencyKey: randomUUID() });
    // Not the "chat" event: 2026.4 sends none when the model refuses, and 2026.7 sends it before it can take the next turn.
    const { status, error } = await gateway.client.call("agent.wait", { runId, timeoutMs: 110_000 });
    return status === "ok" ? undefined : `${status}: ${error}`;
  }

  /** One turn, however it goes. `context` outlines what the model was sent ahead of the new message. */
  async attempt(script = "") {
    const name = `${this.name}.${++this.#count}`;
    const first = mock.requests.length;
    const error = await this.deliver(`@@turn=${name} ${script}`);
    await this.idle();
    const during = mock.requests.slice(first);
    const requests = during.filter((r) => r.turn === name);
    const sent = outline(requests[0]?.messages ?? []);
    return {
      name,
      error,
      labels: [`ask ${name}`, ...(script.includes("@@exec") ? ["call", "result"] : []), `reply ${name}`],
      request: requests[0],
      context: sent.at(-1) === `ask ${name}` ? sent.slice(0, -1) : undefined,
      rejected: requests.flatMap((r) => r.rejected ?? []),
      compacted: during.some((r) => r.kind === "compaction"),
    };
  }

  /** One turn that must reach the model and be answered, with no refusal and no compaction. */
  async say(script) {
    const turn = await this.attempt(script);
    const { error, rejected, compacted } = turn;
    assert.deepEqual({ error, rejected, compacted }, { error: undefined, rejected: [], compacted: false }, `turn ${turn.name}`);
    if (!turn.context) assert.fail(`turn ${turn.name} did not reach the model; the transcript ends:\n${this.lines().slice(-3).join("\n")}`);
    this.turns.push(turn);
    return turn;
  }

  async sayAll(...scripts) {
    const turns = [];
    for (const script of scripts) turns.push(await this.say(script));
    return turns;
  }

  /** Runs `work` while the next turn waits for the model, then lets that turn finish. */
  async during(work) {
    const name = `${this.name}.${this.#count + 1}`;
    const { promise, resolve } = Promise.withResolvers();
    mock.holds.set(name, promise);
    const asked = until("the model to be asked", () => mock.requests.some((r) => r.turn === name));
    const [turn] = await Promise.all([this.say(), asked.then(work).finally(resolve)]);
    return turn;
  }

  /** The next turn must send just these turns, and be stored right after them. */
  async continuesFrom(...turns) {
    const next = await this.say();
    assert.deepEqual(next.context, said(...turns), "what the model was sent");
    this.assertStored(...turns, next);
    return next;
  }

  /** The active branch must hold just these turns. */
  assertStored(...turns) {
    assert.deepEqual(outline(messagesOf(activeBranch(this.records()))), said(...turns), "what is stored");
    if (sqlite) store.assertDerivedRows(this.key);
  }

  /** The entry is written after the reply is announced. */
  idle() {
    return until(`${this.key} to be idle`, () => store.idle(this.key));
  }

  get entry() {
    return store.entry(this.key);
  }

  /** The stored lines, without the padding and the tagged ids that a write through the plugin leaves. */
  lines() {
    return withoutPluginMarks(store.lines(this.key));
  }

  /** The records just as they are stored. */
  records() {
    return store.lines(this.key).map((line) => JSON.parse(line));
  }

  call(method, params) {
    return gateway.client.call(method, { key: this.key, ...params });
  }

  /** An empty patch queues behind the index writes that trail a turn, which would undo an edit by a test. */
  flush() {
    return this.call("sessions.patch");
  }

  async compact() {
    assert.equal((await this.call("sessions.compact")).compacted, true);
    await this.idle();
  }

  /** What a user interface would show. The gateway asks for a retry while it rebuilds its index. */
  async history() {
    const read = () => gateway.client.call("chat.history", { sessionKey: this.key });
    const { messages } = await until("the history", () => read().catch((error) => assert.match(error.message, /UNAVAILABLE/)));
    return outline(messages);
  }

  /** Lets `change` alter the stored records in place. */
  async plant(change) {
    const records = this.records();
    change(records);
    store.writeLines(this.key, records.map((r) => JSON.stringify(r)));
    if (sqlite) await this.history();
    await this.idle();
  }

  /** Makes it look as if the last turn was `days` ago. */
  async backdate(days) {
    await this.flush();
    const then = Date.now() - days * 86_400_000;
    await this.plant((records) => {
      for (const record of records) {
        record.timestamp = new Date(then).toISOString();
        if (record.message) record.message.timestamp = then;
      }
    });
    store.backdate(this.key, then, ENTRY_TIMES);
  }
}

/** The record that holds `label`, such as a turn's "ask NAME". */
export const recordOf = (records, label) => records.find((r) => r.message && outline([r.message]).includes(label));

/** Alters the text of signed thinking, which the model then refuses. */
export function spoilThinking(records) {
  for (const block of messagesOf(records).flatMap(blocks)) if (block.type === "thinking") block.thinking += " Edited.";
}
