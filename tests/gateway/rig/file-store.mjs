// Reads the JSONL store without ocm's help, and plants faults in it.
import fs from "node:fs";
import path from "node:path";

export const parseLines = (text) => text.split("\n").filter(Boolean).map((line) => JSON.parse(line));

function replace(file, text) {
  fs.writeFileSync(`${file}.planted`, text, { mode: 0o600 });
  fs.renameSync(`${file}.planted`, file);
}

export class FileStore {
  constructor(gateway) {
    this.dir = path.join(gateway.state, "agents/main/sessions");
    this.index = path.join(this.dir, "sessions.json");
  }

  #entries() {
    return fs.existsSync(this.index) ? JSON.parse(fs.readFileSync(this.index, "utf8")) : {};
  }

  entry(key) {
    return this.#entries()[key];
  }

  file(key) {
    const { sessionFile, sessionId } = this.entry(key);
    return path.join(this.dir, path.basename(sessionFile ?? `${sessionId}.jsonl`));
  }

  /** The transcript, one string a record; empty where there is none. */
  lines(key) {
    return this.entry(key) && fs.existsSync(this.file(key)) ? fs.readFileSync(this.file(key), "utf8").split("\n").filter(Boolean) : [];
  }

  idle(key) {
    const entry = this.entry(key);
    if (!entry) return true;
    // 2026.4 leaves `running` behind an overflow, and ocm believes that for a minute.
    const isStale = () => Date.now() - (fs.statSync(this.file(key), { throwIfNoEntry: false })?.mtimeMs ?? entry.updatedAt) > 61_000;
    return (entry.status !== "running" || isStale()) && !fs.existsSync(`${this.file(key)}.lock`);
  }

  writeLines(key, lines) {
    replace(this.file(key), `${lines.join("\n")}\n`);
  }

  /** Dates the entry and the session's files back to `then`. */
  backdate(key, then, fields) {
    const entries = this.#entries();
    for (const field of fields) if (field in entries[key]) entries[key][field] = then;
    replace(this.index, JSON.stringify(entries, null, 2));
    const own = fs.readdirSync(this.dir).filter((name) => name.startsWith(entries[key].sessionId));
    for (const name of own) fs.utimesSync(path.join(this.dir, name), new Date(then), new Date(then));
  }
}
