//! Writes entries, which a database keeps in `session_nodes`.
use rusqlite::{Transaction, params};

use super::Abort;
use crate::{
    openclaw::store::sqlite::SavedRow,
    plan::entry::Swap,
    support::{error::Problem, json},
};

/// Makes `id` the key's transcript, provided that its entry is still `swap.before`.
pub fn save_entry(transaction: &Transaction, id: &str, swap: &Swap) -> Result<(), Abort> {
    // Columns copy fields of the entry. Only these ever change here.
    let sql = "UPDATE session_nodes SET entry_json = ?3, current_session_id = ?4,
            updated_at = iif(entry_json ->> 'updatedAt' IS ?3 ->> 'updatedAt', updated_at, ?3 ->> 'updatedAt'),
            last_interaction_at = iif(entry_json ->> 'lastInteractionAt' IS ?3 ->> 'lastInteractionAt', last_interaction_at, ?3 ->> 'lastInteractionAt')
        WHERE session_key = ?1 AND entry_json = coalesce(?2, entry_json)";
    if transaction
        .prepare_cached(sql)?
        .execute(params![swap.key, swap.before, swap.after, id])?
        == 0
    {
        return Err(Abort::Refused(Problem::changed_meanwhile()));
    }
    Ok(mark_valid(transaction, &swap.key)?)
}

/// A trigger marks a written entry unchecked, and the gateway refuses to start on that.
fn mark_valid(transaction: &Transaction, key: &str) -> rusqlite::Result<()> {
    transaction
        .prepare_cached("UPDATE session_nodes SET entry_valid = 1 WHERE session_key = ?1")?
        .execute([key])
        .map(drop)
}

/// Inserts those of a session's rows that OpenClaw has pruned since it was archived.
pub fn put_back(transaction: &Transaction, id: &str, rows: &[SavedRow]) -> Result<(), Abort> {
    for table in ["session_nodes", "session_windows"] {
        for (_, row) in rows.iter().filter(|(saved_table, _)| saved_table == table) {
            // The names come from the schema and the values go in as one parameter, so nothing stored becomes SQL.
            let mut names = transaction.prepare_cached("SELECT name FROM pragma_table_info(?1)")?;
            let mut columns = names
                .query_map([table], |row| row.get(0))?
                .collect::<rusqlite::Result<Vec<String>>>()?;
            columns
                .retain(|column| row.contains_key(column) && column != "primary_conversation_id");
            let values: Vec<_> = columns
                .iter()
                .map(|column| format!("?1 ->> '{column}'"))
                .collect();
            let sql = format!(
                "INSERT OR IGNORE INTO {table} ({}) VALUES ({})",
                columns.join(", "),
                values.join(", ")
            );
            if transaction.execute(&sql, [json::encode(row)])? > 0 && table == "session_nodes" {
                mark_valid(transaction, row["session_key"].as_str().unwrap_or_default())?;
            }
        }
    }
    let is_owned = "SELECT 1 FROM session_windows JOIN session_nodes USING (session_key) WHERE session_id = ?1";
    if transaction.prepare_cached(is_owned)?.exists([id])? {
        return Ok(());
    }
    Err(Abort::Refused(
        Problem::new(
            "",
            "OpenClaw has since deleted the chat that it belonged to",
        )
        .hint("get it out with --to PATH"),
    ))
}
