// Does ocm's writing inside the gateway, through OpenClaw's own code. It knows no table and has no rule of its own.
import path from "node:path";
import { Mailbox } from "./mailbox.js";
import { VERSION } from "./version.js";
import { work } from "./work.js";

export default {
  id: "ocm",
  /** @param {import("./types.js").PluginApi} api */
  register(api) {
    /** @type {Mailbox | undefined} */
    let mailbox;
    api.registerService({
      id: "ocm",
      async start({ stateDir, config, logger }) {
        const warn = (/** @type {unknown} */ error) => logger.warn(`ocm: ${error}`);
        mailbox = new Mailbox(stateDir, path.join(stateDir, "ocm/jobs"), (job, lines) => work(job, lines, config), warn);
        await mailbox.open({ plugin: VERSION, openclaw: api.runtime?.version ?? "unknown" }).catch(warn);
      },
      stop: () => mailbox?.close(),
    });
  },
};
