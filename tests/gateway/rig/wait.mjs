import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `probe` gives a truthy value, and returns it. The limit allows for a loaded machine. */
export async function until(what, probe, limitMs = 120_000) {
  for (const deadline = Date.now() + limitMs; Date.now() < deadline; await sleep(20)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`timed out waiting for ${what}`);
}
