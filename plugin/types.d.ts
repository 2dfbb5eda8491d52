// The jobs, and as much of OpenClaw's SDK as the plugin calls. OpenClaw ships no types for most of that.

export interface Job {
  op: "hello" | "look" | "context" | "read" | "entry" | "append" | "drop" | "delete";
  /** The start of the gateway that it is meant for. */
  instance: string;
  /** By the gateway's clock. */
  until: number;
  agentId: string;
  sessionKey: string;
  sessionId: string;
  stamp?: string;
  way?: "rewrite" | "sync-rewrite" | "persist";
  rows?: number;
  expected?: string | null;
  set?: object;
  remove?: string[];
}

export interface Answer {
  error?: string;
  refused?: "changed" | "expired" | "indexing" | "unsupported";
  stamp?: string;
  context?: unknown[];
  /** The numbers of the records that this OpenClaw cannot store. */
  unknown?: number[];
  lines?: AsyncIterable<string>;
}

export interface Config {
  session?: { store?: string };
}

export interface PluginApi {
  runtime?: { version?: string };
  registerService(service: {
    id: string;
    start(context: { stateDir: string; config: Config; logger: { warn(message: string): void } }): Promise<void>;
    stop(): Promise<void> | undefined;
  }): void;
}

export interface Target {
  agentId: string;
  sessionKey: string;
  sessionId: string;
  storePath: string;
}

export interface Entry {
  sessionId?: string;
  status?: string;
  startedAt?: number;
}

export interface TranscriptRecord {
  type: string;
  id: string;
  [field: string]: unknown;
}

export interface Manager {
  getHeader(): TranscriptRecord;
  getLeafId(): string | null;
  getAppendParentId(): string | null;
  getBranch(): TranscriptRecord[];
  getEntry(id: string): TranscriptRecord;
  buildSessionContext(): { messages: unknown[] };
  persist(record: TranscriptRecord, options: object): unknown;
}

export interface Sdk {
  SessionManager: {
    prototype: Record<string, unknown>;
    inMemory(): Manager;
    fromEntries(records: TranscriptRecord[]): Manager;
    openBounded(target: Target, limits: object): Manager;
  };
  store: {
    resolveStorePath(store: string | undefined, options: { agentId: string }): string;
    getSessionEntry(target: Target): Entry | undefined;
    patchSessionEntry(options: object): Promise<unknown>;
    prepareSessionEntryPatch?(options: object): Promise<unknown>;
    deleteSessionEntry(options: object): Promise<boolean>;
  };
  transcripts: {
    readSessionTranscriptEvents(target: Target): Promise<TranscriptRecord[]>;
    withSessionTranscriptWriteLock<T>(target: Target, work: (transcript: { appendMessage(options: object): Promise<unknown> }) => Promise<T>): Promise<T>;
  };
  gateway: {
    callGatewayFromCli(method: string, options: object, params: object, client: object): Promise<unknown>;
  };
}
