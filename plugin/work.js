// What each job does. Calls are chosen by what the gateway has, never by its version.
import { loadSdk } from "./sdk.js";

/** @import { Answer, Config, Entry, Job, Manager, Sdk, Target, TranscriptRecord } from "./types.js" */

/** Enough of a transcript's end to append to it. */
const TAIL = { maxEvents: 32, maxBytes: 64 << 20 };

/**
 * @param {Job} job
 * @param {AsyncIterable<string>} lines
 * @param {Config} config
 * @returns {Promise<Answer>}
 */
export async function work(job, lines, config) {
  if (job.op === "hello") return {};
  const sdk = await loadSdk();
  const { agentId, sessionKey, sessionId } = job;
  const storePath = sdk.store.resolveStorePath(config.session?.store, { agentId });
  const target = { agentId, sessionKey, sessionId, storePath };
  if (isExpired(job)) return { refused: "expired" };
  switch (job.op) {
    case "look":
      return look(sdk, target).catch(refuseAs("indexing", "rebuilding"));
    case "context":
      return { context: (await open(sdk, target)).buildSessionContext().messages };
    case "read":
      return { lines: read(sdk, target) };
    case "entry":
      return patchEntry(sdk, target, job);
    case "append":
      return append(sdk, target, job, lines).catch(refuseAs("changed", "changed before rewrite"));
    case "drop":
      return drop(sdk, target, job);
    case "delete":
      await sdk.store.deleteSessionEntry({ ...target, expectedSessionId: sessionId, archiveTranscript: false });
      return {};
    default:
      throw new Error("it does not know this job");
  }
}

/**
 * OpenClaw's errors have no codes, so those that mean "nothing was written; try again" are known by their words.
 * @type {(refused: Answer["refused"], words: string) => (error: unknown) => Answer}
 */
const refuseAs = (refused, words) => (error) => {
  if (String(error).includes(words)) return { refused };
  throw error;
};

/** @param {Job} job */
const isExpired = (job) => !(Date.now() < job.until);

/**
 * OpenClaw is replacing each synchronous call by one whose name ends in Async.
 * @param {any} object
 * @param {string} name
 * @param {unknown[]} args
 */
const call = async (object, name, ...args) => (object[`${name}Async`] ?? object[name]).apply(object, args);

/** @type {(sdk: Sdk, target: Target) => Promise<Manager>} */
const open = (sdk, target) => call(sdk.SessionManager, "openBounded", target, TAIL);

/** @type {(sdk: Sdk, target: Target) => Promise<Entry | undefined>} */
const entryOf = (sdk, target) => call(sdk.store, "getSessionEntry", target);

/**
 * Differs once a turn has begun or a record was added. A job that writes brings the stamp that ocm planned on.
 * @param {Entry | undefined} entry
 * @param {Manager} manager
 */
const stampOf = (entry, manager) => JSON.stringify([entry?.sessionId, entry?.status, entry?.startedAt, manager.getLeafId(), manager.getAppendParentId()]);

/**
 * @param {Job} job
 * @param {Entry | undefined} entry
 * @param {Manager} manager
 * @returns {Answer | undefined}
 */
function refusal(job, entry, manager) {
  if (entry?.sessionId !== job.sessionId || stampOf(entry, manager) !== job.stamp) return { refused: "changed" };
  return isExpired(job) ? { refused: "expired" } : undefined;
}

/** @type {(sdk: Sdk, target: Target) => Promise<Answer>} */
async function look(sdk, target) {
  const entry = await entryOf(sdk, target);
  if (entry?.sessionId !== target.sessionId) return { refused: "changed" };
  return { stamp: stampOf(entry, await open(sdk, target)) };
}

/**
 * For each entry a line with its key and the number of its records, then those. With a `sessionId`, only that session's.
 * @param {Sdk} sdk
 * @param {Target} target
 */
async function* read(sdk, { agentId, storePath, sessionId }) {
  /** @type {{ sessionKey: string, entry: Entry }[]} */
  const listed = await call(sdk.store, "listSessionEntries", { agentId, storePath, readOnly: true });
  for (const { sessionKey, entry } of listed) {
    if (!entry.sessionId || (sessionId && entry.sessionId !== sessionId)) continue;
    const records = await sdk.transcripts.readSessionTranscriptEvents({ agentId, storePath, sessionKey, sessionId: entry.sessionId });
    yield JSON.stringify({ key: sessionKey, entry, records: records.length });
    for (const record of records) yield JSON.stringify(record);
  }
}

/**
 * Sets the fields of `set` and removes those of `remove`, provided that the entry still names the session `expected`.
 * @type {(sdk: Sdk, target: Target, job: Job) => Promise<Answer>}
 */
async function patchEntry(sdk, target, { set = {}, remove = [], expected }) {
  const patch = { ...Object.fromEntries(remove.map((name) => [name, undefined])), ...set };
  let isExpected = false;
  /** @type {(entry: Entry, context: { existingEntry?: Entry }) => object | null} */
  const prepare = (_, { existingEntry }) => {
    isExpected = (existingEntry?.sessionId ?? null) === expected;
    return isExpected ? patch : null;
  };
  const options = { ...target, preserveActivity: true, skipMaintenance: true, fallbackEntry: expected ? undefined : set };
  if (sdk.store.prepareSessionEntryPatch) await sdk.store.prepareSessionEntryPatch({ ...options, prepare });
  else await sdk.store.patchSessionEntry({ ...options, update: prepare });
  return isExpected ? {} : { refused: "changed" };
}

/**
 * Adds the job's records, all or none. The first is hung on the transcript's end.
 * @type {(sdk: Sdk, target: Target, job: Job, lines: AsyncIterable<string>) => Promise<Answer>}
 */
async function append(sdk, target, job, lines) {
  const records = [];
  for await (const line of lines) records.push(JSON.parse(line));
  const [method, way] = {
    rewrite: /** @type {const} */ (["prepareTranscriptRewriteAsync", appendByRewrite]),
    "sync-rewrite": /** @type {const} */ (["prepareTranscriptRewrite", appendByRewrite]),
    persist: /** @type {const} */ (["persist", appendByPersist]),
  }[job.way ?? "rewrite"];
  if (!sdk.SessionManager.prototype[method]) return { refused: "unsupported" };
  return way(sdk, target, job, records);
}

/**
 * A draft, which OpenClaw commits unless the transcript has changed. It then has to rebuild its index.
 * @type {(sdk: Sdk, target: Target, job: Job, records: TranscriptRecord[]) => Promise<Answer>}
 */
async function appendByRewrite(sdk, target, job, records) {
  const manager = await open(sdk, target);
  const refused = refusal(job, await entryOf(sdk, target), manager);
  if (refused) return refused;
  // Each new message must name a stored record as its source.
  const source = manager.getBranch().findLast(({ type }) => type === "message")?.id ?? (await call(manager, "appendCustomEntry", "ocm-padding"));
  records[0].parentId = manager.getAppendParentId();
  const { sessionManager: draft, commit } = await call(manager, "prepareTranscriptRewrite");
  // The draft has no call that takes a whole record, so it gets blanks, which are then filled in.
  const blanks = [];
  while (blanks.length < records.length) blanks.push(draft.getEntry(await call(draft, "appendCustomEntry", "ocm-padding")));
  for (const [at, blank] of blanks.entries()) {
    for (const name of Object.keys(blank)) delete blank[name];
    Object.assign(blank, records[at]);
  }
  await commit(records.filter(({ type }) => type === "message").map(({ id }) => [source, id]));
  return {};
}

/**
 * Slower than a rewrite, but it leaves the index usable for a job that starts meanwhile.
 * @type {(sdk: Sdk, target: Target, job: Job, records: TranscriptRecord[]) => Promise<Answer>}
 */
async function appendByPersist({ SessionManager, store, transcripts }, target, job, records) {
  // `persist` passes over what it does not know, in silence.
  const known = SessionManager.fromEntries([SessionManager.inMemory().getHeader(), ...records]);
  const unknown = records.flatMap(({ id }, at) => (known.getEntry(id) ? [] : [at]));
  if (unknown.length) return { unknown };

  return transcripts.withSessionTranscriptWriteLock(target, async (transcript) => {
    const manager = SessionManager.openBounded(target, TAIL);
    const refused = refusal(job, store.getSessionEntry(target), manager);
    if (refused) return refused;
    records[0].parentId = manager.getAppendParentId();
    // OpenClaw runs this hook inside its transaction, and adds no message where it returns none.
    // So a gateway that is killed here has stored all of the records or none.
    await transcript.appendMessage({
      message: { role: "user", content: "" },
      prepareMessageAfterIdempotencyCheck() {
        for (const record of records) manager.persist(record, { idempotencyLookup: "caller-checked" });
      },
    });
    return {};
  });
}

/**
 * Has the gateway keep only the header and the newest `rows` rows. It refuses during a turn.
 * @type {(sdk: Sdk, target: Target, job: Job) => Promise<Answer>}
 */
async function drop(sdk, target, job) {
  const manager = await open(sdk, target);
  const refused = refusal(job, await entryOf(sdk, target), manager);
  if (refused) return refused;
  const params = { key: target.sessionKey, agentId: target.agentId, maxLines: Number(job.rows) + 1 };
  const client = { clientName: "gateway-client", mode: "backend", scopes: ["operator.admin"], progress: false };
  await sdk.gateway.callGatewayFromCli("sessions.compact", { json: true, timeout: "600000" }, params, client);
  return {};
}
