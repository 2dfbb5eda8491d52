// Reduces messages, as stored or as sent to the model, to labels that tests can compare:
// "ask NAME", "call", "result", "reply NAME" and "summary". Text that OpenClaw adds has no label, nor has the digest.
import { blocks, SUMMARY_MARK } from "./mock.mjs";

export const DIGEST_MARK = "(ocm digest 1)";

function label(block) {
  if (block.type === "tool_use" || block.type === "toolCall") return ["call"];
  if (block.type === "tool_result") return ["result"];
  if (block.type !== "text") return [];
  if (block.text.includes(SUMMARY_MARK)) return ["summary"];
  if (block.text.includes(DIGEST_MARK)) return [];
  return [...block.text.matchAll(/(@@turn=|^re:)([\w.-]+)/g)].map(([, mark, name]) => `${mark === "re:" ? "reply" : "ask"} ${name}`);
}

export const outline = (messages) => messages.flatMap((m) => (m.role === "toolResult" ? ["result"] : blocks(m).flatMap(label)));

/** The labels of whole turns, in order. */
export const said = (...turns) => turns.flat().flatMap((turn) => turn.labels);

/** Without the tool pairs, which a cut inside a turn or a repair may drop. */
export const spoken = (labels) => labels.filter((name) => name !== "call" && name !== "result");

export const messagesOf = (records) => records.filter((r) => r.type === "message").map((r) => r.message);

/** The records from the root to the leaf. Stops at a gap, as OpenClaw does. */
export function activeBranch(records) {
  const byId = new Map(records.slice(1).map((r) => [r.id, r]));
  const last = records.slice(1).findLast((r) => r.appendMode !== "side");
  const branch = [];
  for (let r = last; r; r = byId.get(r.type === "leaf" ? r.targetId : r.parentId)) {
    if (r.type !== "leaf") branch.unshift(r);
  }
  return branch;
}

export function withoutPluginMarks(lines) {
  const kept = lines.filter((line) => !line.includes('"customType":"ocm-padding"'));
  if (kept.length === 1 && lines.length > 1) return [];
  return kept.map((line) => line.replace(/"ocm-padding-\d+~ocm\w{8}"/, "null").replaceAll(/~ocm\w{8}"/g, '"'));
}
