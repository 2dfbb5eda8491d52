// Takes the place of the plugin's sdk.js, and stands in for the OpenClaw releases after 2026.9.6, which cannot be installed.
// It offers only the calls that upstream's migration notes keep after the next major version of its SDK, and does their
// work with the installed release. STATE/sdk-mode says what to be: "newer", "no-drop", "no-undo", or else the real SDK.
import fs from "node:fs";
import { setImmediate as tick } from "node:timers/promises";

/** Later releases do such work in another thread, so nothing has happened until the call is awaited. */
const later = (work) => (...args) => tick().then(() => work(...args));

const getters = (manager) =>
  Object.fromEntries(["getLeafId", "getAppendParentId", "getBranch", "getEntry", "buildSessionContext"].map((name) => [name, (...args) => manager[name](...args)]));

function awaitedOnly(manager, mode) {
  return {
    ...getters(manager),
    appendCustomEntryAsync: later((type) => manager.appendCustomEntry(type)),
    prepareTranscriptRewriteAsync: later(() => {
      const { sessionManager, commit } = manager.prepareTranscriptRewrite();
      const refusesUndo = mode === "no-undo" && manager.getBranch().some(({ type }) => type === "compaction");
      return { sessionManager: awaitedOnly(sessionManager), commit: later(refusesUndo ? () => {} : commit) };
    }),
  };
}

export async function loadSdk() {
  const { SessionManager } = await import("openclaw/plugin-sdk/agent-sessions");
  const store = await import("openclaw/plugin-sdk/session-store-runtime");
  const transcripts = await import("openclaw/plugin-sdk/session-transcript-runtime");
  const gateway = await import("openclaw/plugin-sdk/gateway-runtime");
  const file = `${process.env.HOME}/.openclaw/sdk-mode`;
  const mode = fs.existsSync(file) && fs.readFileSync(file, "utf8");
  if (!mode) return { SessionManager, store, transcripts, gateway };
  return {
    SessionManager: {
      prototype: { prepareTranscriptRewriteAsync() {} },
      openBoundedAsync: later((target, limits) => awaitedOnly(SessionManager.openBounded(target, limits), mode)),
    },
    store: {
      resolveStorePath: store.resolveStorePath,
      deleteSessionEntry: store.deleteSessionEntry,
      getSessionEntryAsync: later(store.getSessionEntry),
      listSessionEntriesAsync: later(store.listSessionEntries),
      prepareSessionEntryPatch: ({ prepare, ...options }) => store.patchSessionEntry({ ...options, update: prepare }),
    },
    transcripts: { readSessionTranscriptEvents: transcripts.readSessionTranscriptEvents },
    gateway: mode === "no-drop" ? { callGatewayFromCli: () => Promise.reject(new Error("unknown method")) } : gateway,
  };
}
