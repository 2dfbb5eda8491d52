// Turns on several chats at once, with ocm commands looping beside them.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { ocm } from "./ocm.mjs";
import { said, spoken } from "./outline.mjs";
import { sqlite } from "./world.mjs";

const SCRIPTS = ["", "@@exec=60", "@@think", "@@think @@exec=3"];
const random = (from, to) => from + Math.random() * (to - from);
export const anyOf = (items) => items[Math.floor(random(0, items.length))];

/**
 * The fragile moment is a turn that starts just as ocm writes. On SQLite, ocm writes once a session has
 * been quiet for 2 s, so the pauses are spread around that; a file store has no quiet period.
 */
const pause = () => sleep(sqlite ? random(1700, 2600) : random(0, 400));

/** A chat that is only ever trimmed must be sent its newest turns, with no hole and at least the last one. */
export function assertNoHole(chat) {
  for (const [i, { name, context }] of chat.turns.entries()) {
    const [sent, history] = [spoken(context), spoken(said(chat.turns.slice(0, i)))];
    assert.deepEqual(sent, history.slice(-Math.max(sent.length, 2)), `the context of ${name}`);
  }
}

/**
 * Runs `turns` turns, spread over the chats, while making `ocm` calls from those that `commands` returns.
 * A race in which ocm changed nothing proves nothing, so it goes on until each outcome in `atLeast` has been
 * seen that often. Returns the count of turns and of each outcome, and adds each run that cleaned something to `cleanups`.
 */
export async function race({ chats, turns, commands, atLeast, cleanups = [] }) {
  const seen = { turns: 0 };
  const enough = () => Object.entries({ ...atLeast, turns }).every(([name, count]) => seen[name] >= count);
  let over = false;

  async function talk(chat) {
    for (await pause(); !over && !enough(); await pause()) {
      assert.ok(seen.turns++ < turns + 200, `ocm does not get its turn: ${JSON.stringify(seen)}`);
      await chat.say(SCRIPTS[chat.turns.length % SCRIPTS.length]);
      // In overtime the traffic thins: on 2026.7, ocm waits for a lull in the index writes of all chats.
      if (seen.turns >= turns && !enough()) await sleep(random(3000, 6000));
    }
  }

  async function loop() {
    for (; !over; await sleep(80)) {
      // In no fixed order: a write starts a quiet period, so the first command would take every chance.
      const { code, run, sessions = [], errors, output } = await ocm(...anyOf(commands()), "--wait", "0s");
      assert.ok([0, 3].includes(code) && !errors.length, output);
      for (const { outcome } of sessions) seen[outcome] = (seen[outcome] ?? 0) + 1;
      if (sessions.some(({ outcome }) => outcome === "cleaned")) cleanups.push({ run, ids: sessions.filter((s) => s.outcome === "cleaned").map((s) => s.id) });
    }
  }

  const [talking, looping] = [chats.map(talk), loop()];
  try {
    await Promise.race([Promise.all(talking), looping]);
  } finally {
    over = true;
    await Promise.allSettled([...talking, looping]);
  }
  await looping;
  return seen;
}
