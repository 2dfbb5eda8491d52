// Reads the SQLite store without ocm's help, checks it, and plants faults in it.
import assert from "node:assert/strict";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { zstdDecompressSync } from "node:zlib";
import { textOf } from "./mock.mjs";
import { activeBranch } from "./outline.mjs";

const CURRENT = "session_id = (SELECT current_session_id FROM session_nodes WHERE session_key = :key)";

export class SqliteStore {
  #gateway;

  constructor(gateway) {
    this.#gateway = gateway;
    this.path = path.join(gateway.state, "agents/main/agent/openclaw-agent.sqlite");
  }

  /** One transaction on a fresh connection, so that the tests hold no lock between their steps. */
  #transaction(begin, work) {
    using db = new DatabaseSync(this.path, { timeout: 10_000 });
    db.exec(begin);
    const result = work((sql, params = {}) => db.prepare(sql).all(params).map((row) => ({ ...row })));
    db.exec("COMMIT");
    return result;
  }

  #read(sql, params) {
    return this.#transaction("BEGIN", (query) => query(sql, params));
  }

  entry(key) {
    const [node] = this.#read("SELECT entry_json FROM session_nodes WHERE session_key = :key", { key });
    return node && JSON.parse(node.entry_json);
  }

  #events(key) {
    const rows = this.#read(`SELECT * FROM transcript_events WHERE ${CURRENT} ORDER BY seq`, { key });
    return rows.map((row) => ({ ...row, line: row.event_json ?? zstdDecompressSync(row.event_zstd).toString() }));
  }

  lines(key) {
    return this.#events(key).map((row) => row.line);
  }

  idle(key) {
    const stale = this.#read(`SELECT 1 FROM session_transcript_index_state WHERE ${CURRENT} AND needs_rebuild`, { key });
    return this.entry(key)?.status !== "running" && !stale.length;
  }

  /** Replaces each row's text, and leaves it to the gateway to rebuild what it derives from them. */
  writeLines(key, lines) {
    const rows = this.#events(key);
    assert.equal(lines.length, rows.length);
    const plain = "event_zstd" in rows[0] ? ", event_zstd = NULL, navigation_json = NULL, event_utf8_bytes = octet_length(:line)" : "";
    this.#transaction("BEGIN IMMEDIATE", (query) => {
      for (const [i, { seq }] of rows.entries()) {
        const [line, parent] = [lines[i], JSON.parse(lines[i]).parentId ?? null];
        query(`UPDATE transcript_events SET event_json = :line ${plain} WHERE ${CURRENT} AND seq = :seq`, { key, seq, line });
        query(`UPDATE transcript_event_identities SET parent_id = :parent WHERE ${CURRENT} AND seq = :seq`, { key, seq, parent });
      }
      query(`UPDATE session_transcript_index_state SET needs_rebuild = 1 WHERE ${CURRENT}`, { key });
      query(`UPDATE transcript_rewrite_watermarks SET generation = lower(hex(randomblob(16))) WHERE ${CURRENT}`, { key });
    });
  }

  backdate(key, then, fields) {
    const entry = this.entry(key);
    for (const field of fields) if (field in entry) entry[field] = then;
    const times = (...columns) => columns.map((name) => `${name} = iif(${name} IS NULL, NULL, :then)`).join(", ");
    this.#transaction("BEGIN IMMEDIATE", (query) => {
      const node = times("updated_at", "last_interaction_at", "last_activity_at");
      query(`UPDATE session_nodes SET entry_json = :json, ${node} WHERE session_key = :key`, { key, then, json: JSON.stringify(entry) });
      query("UPDATE session_nodes SET entry_valid = 1 WHERE session_key = :key", { key });
      query(`UPDATE session_windows SET ${times("updated_at", "transcript_updated_at", "transcript_observed_at")} WHERE ${CURRENT}`, { key, then });
      for (const table of ["transcript_events", "trajectory_runtime_events"]) {
        query(`UPDATE ${table} SET created_at = :then WHERE ${CURRENT}`, { key, then });
      }
    });
  }

  /** The gateway trusts these tables without looking at the events, so a good turn does not vouch for them. */
  assertDerivedRows(key) {
    const records = this.#events(key).map(({ seq, line }) => ({ ...JSON.parse(line), seq }));
    const branch = activeBranch(records);
    const column = (name, table, order) => this.#read(`SELECT ${name} AS v FROM ${table} WHERE ${CURRENT} ORDER BY ${order}`, { key }).map((r) => r.v);
    const searchable = branch.filter(({ message }) => ["user", "assistant"].includes(message?.role) && textOf(message).trim());
    assert.deepEqual(column("event_id", "transcript_event_identities", "seq"), records.map((r) => r.id), "identities");
    assert.deepEqual(column("event_seq", "session_transcript_active_events", "active_position"), branch.map((r) => r.seq), "active rows");
    assert.deepEqual(column("message_id", "session_transcript_fts", "1"), searchable.map((r) => r.id).sort(), "search rows");
  }

  async assertSound() {
    assert.deepEqual(this.#read("PRAGMA integrity_check"), [{ integrity_check: "ok" }]);
    assert.deepEqual(this.#read("PRAGMA foreign_key_check"), []);
    const { code, stdout, stderr } = await this.#gateway.exec(this.#gateway.cli, ["doctor", "--session-sqlite", "inspect", "--json"]);
    assert.equal(code, 0, stdout + stderr);
    const [target, ...others] = JSON.parse(stdout).targets;
    assert.deepEqual([target.sqlitePath, target.issues, target.unreferencedJsonlFiles, others], [this.path, [], [], []]);
  }
}
