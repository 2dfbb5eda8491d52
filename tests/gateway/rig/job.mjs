import { Chat } from "./chat.mjs";
import { until } from "./wait.mjs";
import { gateway } from "./world.mjs";

/** A daily cron job that is bound to a session: each of its runs is a turn of that chat. */
export class BoundJob extends Chat {
  static async add(name, delivery = { mode: "none" }) {
    const job = new BoundJob(name);
    const schedule = { kind: "every", everyMs: 86_400_000 };
    const payload = { kind: "agentTurn", message: "Report." };
    const added = await gateway.client.call("cron.add", { name, schedule, sessionTarget: `session:${name}`, wakeMode: "now", payload, delivery });
    job.id = added.id ?? added.job.id;
    return job;
  }

  async definition() {
    const { jobs } = await gateway.client.call("cron.list", { includeDisabled: true });
    return jobs.find((job) => job.id === this.id);
  }

  async deliver(message) {
    const call = (method, params) => gateway.client.call(method, { id: this.id, ...params });
    await call("cron.update", { patch: { payload: { kind: "agentTurn", message } } });
    const asked = Date.now();
    await call("cron.run", { mode: "force" });
    const finished = async () => (await call("cron.runs", { limit: 1 })).entries.find((run) => run.runAtMs >= asked);
    const run = await until(`a run of ${this.name}`, finished);
    return run.status === "ok" ? undefined : `${run.status}: ${run.error}`;
  }
}
