// OpenClaw's SDK. It is loaded for the first job, so that an import which fails cannot stop the gateway's start.

/** @returns {Promise<import("./types.js").Sdk>} */
export async function loadSdk() {
  const { SessionManager } = await import("openclaw/plugin-sdk/agent-sessions");
  return {
    SessionManager,
    store: await import("openclaw/plugin-sdk/session-store-runtime"),
    transcripts: await import("openclaw/plugin-sdk/session-transcript-runtime"),
    gateway: await import("openclaw/plugin-sdk/gateway-runtime"),
  };
}
