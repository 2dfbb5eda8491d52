// A strict mock of the Anthropic Messages API, on loopback. The newest user text scripts the answer;
// ../README.md lists the directives.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

const newId = (prefix) => prefix + randomBytes(12).toString("hex");
const sign = (text) => createHash("sha512").update(text).digest("base64");
const tokens = (value) => Math.ceil(JSON.stringify(value ?? "").length / 4);
export const blocks = (m) => (typeof m.content === "string" ? [{ type: "text", text: m.content }] : (m.content ?? []));
export const textOf = (m) => blocks(m).filter((b) => b.type === "text").map((b) => b.text).join("\n");

/** Returns why the real API would answer 400, or undefined. */
function validate(messages) {
  if (messages?.[0]?.role !== "user") return "first message must use the user role";
  const turns = []; // neighbours with the same role count as one turn
  for (const m of messages) {
    if (!blocks(m).length) return "message with empty content";
    if (turns.at(-1)?.role === m.role) turns.at(-1).content.push(...blocks(m));
    else turns.push({ role: m.role, content: [...blocks(m)] });
  }
  const seen = new Set();
  let open = new Set();
  for (const [i, turn] of turns.entries()) {
    const calls = new Set();
    for (const b of turn.content) {
      if (b.type === "text" && !b.text?.trim()) return `turn ${i}: empty text block`;
      if (b.type === "text" && !b.text.isWellFormed()) return `turn ${i}: lone surrogate`;
      if (b.type === "thinking" && b.signature !== sign(b.thinking)) return `turn ${i}: invalid signature in thinking block`;
      if (b.type === "tool_result" && !open.delete(b.tool_use_id)) return `turn ${i}: tool_result ${b.tool_use_id} has no preceding tool_use`;
      if (b.type !== "tool_use") continue;
      if (!b.input || typeof b.input !== "object") return `turn ${i}: tool_use without input`;
      if (seen.has(b.id)) return `turn ${i}: duplicate tool_use id ${b.id}`;
      seen.add(b.id);
      calls.add(b.id);
    }
    if (open.size) break;
    open = calls;
  }
  if (open.size) return `tool_use without tool_result: ${[...open].join(", ")}`;
}

export const SUMMARY_MARK = "MOCK-SUMMARY";
const SUMMARY = [
  "## Goal\nKeep the service healthy.",
  `## Decisions\n${SUMMARY_MARK}: earlier turns checked logs and found nothing urgent.`,
  "## Open TODOs\nNone.",
  "## Constraints/Rules\nNone.",
  "## Pending user asks\nNone.",
  "## Exact identifiers\nNone.",
].join("\n\n");

function plan(body) {
  const summarizes = !body.tools?.length && /summariz/i.test(JSON.stringify(body.system ?? ""));
  if (summarizes) return { kind: "compaction", content: [{ type: "text", text: SUMMARY }] };

  const { messages } = body;
  const start = messages.findLastIndex((m) => m.role === "user" && textOf(m).includes("@@"));
  const prompt = start < 0 ? "" : textOf(messages[start]);
  const directives = Object.fromEntries([...prompt.matchAll(/@@(\w+)(?:=([\w.-]+))?/g)].map(([, name, value]) => [name, value ?? true]));
  const content = [];
  if (directives.think) {
    const thinking = "Work out what is being asked, then check before answering.";
    content.push({ type: "thinking", thinking, signature: sign(thinking) });
  }
  if (directives.exec && !messages.slice(start).some((m) => m.role === "assistant")) {
    const command = `seq -f 'line %06g status=ok worker=3 queue=default' 1 ${Number(directives.exec)}`;
    content.push({ type: "tool_use", id: newId("toolu_"), name: "exec", input: { command } });
  } else if (directives.recall && !messages.slice(start).some((m) => m.role === "assistant")) {
    const named = messages.map(textOf).join("\n").match(/(ocm search --session \S+ )WORDS/)?.[1] ?? "echo the digest names no command for ";
    content.push({ type: "tool_use", id: newId("toolu_"), name: "exec", input: { command: named + directives.recall } });
  } else {
    content.push({ type: "text", text: `re:${directives.turn}` });
  }
  return { kind: "turn", turn: directives.turn, promptTokens: Number(directives.usage), content };
}

function stream(res, { content, stop_reason, usage, ...head }) {
  res.writeHead(200, { "content-type": "text/event-stream" });
  const emit = (type, data) => res.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`);
  emit("message_start", { message: { ...head, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } } });
  content.forEach((b, index) => {
    const [start, ...deltas] = {
      text: [{ text: "" }, { type: "text_delta", text: b.text }],
      thinking: [{ thinking: "" }, { type: "thinking_delta", thinking: b.thinking }, { type: "signature_delta", signature: b.signature }],
      tool_use: [{ id: b.id, name: b.name, input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(b.input) }],
    }[b.type];
    emit("content_block_start", { index, content_block: { type: b.type, ...start } });
    for (const delta of deltas) emit("content_block_delta", { index, delta });
    emit("content_block_stop", { index });
  });
  emit("message_delta", { delta: { stop_reason }, usage });
  emit("message_stop");
  res.end();
}

function reply(body, { content, promptTokens }) {
  const cached = tokens(body.system) + tokens(body.tools);
  return {
    id: newId("msg_"),
    type: "message",
    role: "assistant",
    model: body.model,
    content,
    stop_reason: content.at(-1).type === "tool_use" ? "tool_use" : "end_turn",
    usage: {
      input_tokens: promptTokens ? promptTokens - cached : tokens(body.messages),
      cache_read_input_tokens: cached,
      cache_creation_input_tokens: 0,
      output_tokens: tokens(content),
    },
  };
}

/**
 * `requests` logs each call. While `holds` has a promise under a turn's name, that turn's answer waits for it.
 * `rules.refuses(body)` may give a reason for a 400, and `rules.outage`, `{status, error}`, answers every call.
 */
export async function startMock() {
  const requests = [];
  const holds = new Map();
  const rules = {};
  const server = createServer(async (req, res) => {
    const json = (status, value) => res.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
    const refuse = (status, message) => json(status, { type: "error", error: { type: "invalid_request_error", message } });
    if (req.method !== "POST" || !req.url.startsWith("/v1/messages")) return refuse(404, "not found");
    const body = JSON.parse(Buffer.concat(await req.toArray()).toString());
    const rejected = validate(body.messages) ?? rules.refuses?.(body);
    const answer = plan(body);
    requests.push({ kind: answer.kind, turn: answer.turn, rejected, model: body.model, thinking: body.thinking, messages: body.messages });
    if (rejected) return refuse(400, rejected);
    if (rules.outage) return json(rules.outage.status, { type: "error", error: rules.outage.error });
    await holds.get(answer.turn);
    if (body.stream) stream(res, reply(body, answer));
    else json(200, reply(body, answer));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, requests, holds, rules, close: () => server.close().closeAllConnections() };
}
