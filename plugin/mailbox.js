// Takes jobs from a folder, one at a time, and answers beside them. Both are JSON Lines: a head, then any records.
//
// ocm writes NAME.job. Renaming it to NAME.taken claims it, so a job runs at most once, and never after ocm has withdrawn it.
// The answer is NAME.done.
import { randomUUID } from "node:crypto";
import { constants, watch } from "node:fs";
import fs from "node:fs/promises";
import path from "node:path";

/** File events do not cross the boundary of a virtual machine. */
const POLL_MS = 1000;
/** What nobody has collected by then is a killed ocm's, and may hold conversation text. */
const ABANDONED_MS = 60_000;
const PRESENCE = "gateway.json";

/** @typedef {(job: import("./types.js").Job, lines: AsyncIterable<string>) => Promise<import("./types.js").Answer>} Worker */

export class Mailbox {
  #stateDir;
  #folder;
  #work;
  #warn;
  /** Tells this start of the gateway from every other. */
  #instance = randomUUID();
  #presence = "";
  #isOpen = false;
  #isWanted = false;
  /** @type {Promise<void> | undefined} */
  #serving;
  /** @type {import("node:fs").FSWatcher | undefined} */
  #watcher;
  /** @type {NodeJS.Timeout | undefined} */
  #timer;

  /**
   * @param {string} stateDir
   * @param {string} folder
   * @param {Worker} work
   * @param {(error: unknown) => void} warn
   */
  constructor(stateDir, folder, work, warn) {
    this.#stateDir = stateDir;
    this.#folder = folder;
    this.#work = work;
    this.#warn = warn;
  }

  /** @param {{ plugin: string, openclaw: string }} versions */
  async open(versions) {
    this.#presence = JSON.stringify({ ...versions, instance: this.#instance });
    this.#isOpen = true;
    this.#timer = setInterval(() => this.#wake(), POLL_MS).unref();
    // Whatever is there was meant for an earlier start.
    for (const name of await fs.readdir(this.#folder).catch(() => [])) await this.#remove(name);
    await this.#announce();
  }

  async close() {
    this.#isOpen = false;
    clearInterval(this.#timer);
    this.#watcher?.close();
    await this.#serving;
    // A reloaded plugin may already have announced itself.
    const announced = await fs.readFile(this.#path(PRESENCE), "utf8").catch(() => "");
    if (announced.trim() === this.#presence) await this.#remove(PRESENCE).catch(this.#warn);
  }

  async #announce() {
    await fs.mkdir(this.#folder, { recursive: true, mode: 0o700 });
    await this.#publish(PRESENCE, [this.#presence]);
    this.#watcher?.close();
    try {
      this.#watcher = watch(this.#folder, { persistent: false }, (_, name) => name?.endsWith(".job") && this.#wake());
      this.#watcher.on("error", this.#warn);
    } catch (error) {
      this.#warn(error);
    }
  }

  #wake() {
    this.#isWanted = true;
    this.#serving ??= this.#serve()
      .catch((error) => this.#warnOnce(error))
      .finally(() => (this.#serving = undefined));
  }

  #lastWarning = "";

  /** @param {unknown} error */
  #warnOnce(error) {
    if (String(error) !== this.#lastWarning) this.#warn(error);
    this.#lastWarning = String(error);
  }

  async #serve() {
    while (this.#isWanted && this.#isOpen) {
      this.#isWanted = false;
      const names = await fs.readdir(this.#folder).catch(() => /** @type {string[]} */ ([]));
      if (!names.includes(PRESENCE)) await this.#announce();
      for (const name of names.sort()) {
        if (name.endsWith(".job")) await this.#take(name.slice(0, -".job".length));
        else if (name !== PRESENCE) await this.#removeIfAbandoned(name);
      }
    }
  }

  /** @param {string} name */
  async #take(name) {
    const taken = `${name}.taken`;
    try {
      await fs.rename(this.#path(`${name}.job`), this.#path(taken));
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code === "ENOENT") return;
      throw error;
    }
    try {
      const { lines, ...head } = await this.#run(this.#path(taken));
      await this.#publish(`${name}.done`, [JSON.stringify({ ...head, now: Date.now() })], lines);
    } catch (error) {
      await this.#publish(`${name}.done`, [JSON.stringify({ error: describe(error), now: Date.now() })]);
    } finally {
      await this.#remove(taken);
    }
  }

  /**
   * @param {string} file
   * @returns {Promise<import("./types.js").Answer>}
   */
  async #run(file) {
    const handle = await fs.open(file, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      const [own, state] = [await handle.stat(), await fs.stat(this.#stateDir)];
      if (!own.isFile() || own.uid !== state.uid || own.mode & 0o077) {
        return { error: "the job is not a private file of the state folder's owner" };
      }
      const lines = linesOf(handle);
      const job = JSON.parse((await lines.next()).value ?? "");
      if (job.instance !== this.#instance) return { refused: "expired" };
      return await this.#work(job, lines);
    } finally {
      await handle.close();
    }
  }

  /**
   * @param {string} name
   * @param {Iterable<string>} head
   * @param {AsyncIterable<string> | Iterable<string>} [rest]
   */
  async #publish(name, head, rest = []) {
    async function* text() {
      for (const lines of [head, rest]) for await (const line of lines) yield `${line}\n`;
    }
    const draft = `${randomUUID()}.draft`;
    try {
      await fs.writeFile(this.#path(draft), text(), { mode: 0o600, flag: "wx" });
      await fs.rename(this.#path(draft), this.#path(name));
    } finally {
      await this.#remove(draft);
    }
  }

  /** @param {string} name */
  async #removeIfAbandoned(name) {
    const stat = await fs.lstat(this.#path(name)).catch(() => undefined);
    if (stat && Date.now() - stat.mtimeMs > ABANDONED_MS) await this.#remove(name);
  }

  /** @param {string} name */
  #remove(name) {
    return fs.rm(this.#path(name), { force: true, recursive: true });
  }

  /** @param {string} name */
  #path(name) {
    return path.join(this.#folder, name);
  }
}

/**
 * Not `readLines`, which also ends a line at U+2028: JSON has that unescaped.
 * @param {import("node:fs/promises").FileHandle} handle
 * @returns {AsyncGenerator<string, undefined>}
 */
async function* linesOf(handle) {
  let open = "";
  for await (const chunk of handle.createReadStream({ encoding: "utf8", autoClose: false, highWaterMark: 1 << 20 })) {
    const lines = chunk.split("\n");
    lines[0] = open + lines[0];
    open = lines.pop();
    yield* lines;
  }
}

/**
 * The answer ends up in ocm's logs, and a parser's error quotes its input.
 * @param {unknown} error
 */
function describe(error) {
  if (error instanceof SyntaxError) return "something is not valid JSON";
  return (error instanceof Error ? error.message : String(error)).slice(0, 300);
}
