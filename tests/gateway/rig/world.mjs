// The one gateway, mock model and store that all test files of a run share.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, beforeEach } from "node:test";
import { FileStore } from "./file-store.mjs";
import { Gateway } from "./gateway.mjs";
import { startMock } from "./mock.mjs";
import { SqliteStore } from "./sqlite-store.mjs";

const { OPENCLAW_PKG, OCM_BIN, KEEP_HOME, WRITER, CONTAINER } = process.env;
if (!OPENCLAW_PKG || !OCM_BIN) throw new Error("OPENCLAW_PKG and OCM_BIN are not set; start these tests with tests/gateway/run");

const home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "ocm-gateway-")));
export const mock = await startMock();
export const gateway = new Gateway(OPENCLAW_PKG, home);
gateway.isContained = Boolean(CONTAINER);
export const sqlite = gateway.release >= 202608;
export const store = sqlite ? new SqliteStore(gateway) : new FileStore(gateway);
/** Whether ocm leaves all writing to its plugin. A file store has none. */
export const throughPlugin = sqlite && WRITER === "plugin";
await gateway.configure(mock.url, { plugin: throughPlugin });
if (throughPlugin) {
  await gateway.installPlugin(OCM_BIN);
  gateway.writer = "plugin";
}

// Also after a test that failed with the gateway down, so that one failure stays one.
beforeEach(async () => {
  if (!gateway.running) await gateway.start();
});

after(() => mock.close());
after(() => gateway.stop());

// The gateway has its own process group, so Ctrl-C does not reach it.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
process.on("exit", () => {
  gateway.signal("SIGKILL");
  if (KEEP_HOME) console.error(`kept ${home}`);
  else fs.rmSync(home, { recursive: true, force: true, maxRetries: 3 });
});

/** Has SQLite and OpenClaw check the database. A file store has no such check. */
export async function assertStoreSound() {
  if (sqlite) await store.assertSound();
}
