// One WebSocket to a gateway, as a local backend client with a throwaway device key.
import crypto from "node:crypto";
import { until } from "./wait.mjs";

const CLIENT = { id: "gateway-client", mode: "backend", version: "1", platform: process.platform };
const SCOPES = ["operator.admin", "operator.read", "operator.write"];
const keys = crypto.generateKeyPairSync("ed25519");

function device(token, nonce) {
  const publicKey = keys.publicKey.export({ format: "jwk" }).x;
  const id = crypto.createHash("sha256").update(Buffer.from(publicKey, "base64url")).digest("hex");
  const signedAt = Date.now();
  const payload = ["v2", id, CLIENT.id, CLIENT.mode, "operator", SCOPES.join(","), signedAt, token, nonce].join("|");
  const signature = crypto.sign(null, Buffer.from(payload), keys.privateKey).toString("base64url");
  return { id, publicKey, signature, signedAt, nonce };
}

export async function connect(port, token) {
  const socket = new WebSocket(`ws://127.0.0.1:${port}`);
  const inbox = new Map();
  let closed;
  socket.onclose = socket.onerror = (event) => (closed = new Error(`connection closed: ${event.reason ?? ""}`));
  socket.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    if (frame.type === "res") inbox.set(frame.id, frame);
    else if (frame.event === "connect.challenge") inbox.set("challenge", frame.payload);
  };

  const receive = (what, id) =>
    until(what, () => {
      if (closed && !inbox.has(id)) throw closed;
      return inbox.get(id);
    });

  async function call(method, params = {}) {
    const id = crypto.randomUUID();
    socket.send(JSON.stringify({ type: "req", id, method, params }));
    const reply = await receive(`the answer to ${method}`, id);
    if (!reply.ok) throw new Error(`${method}: ${JSON.stringify(reply.error)}`);
    return reply.payload;
  }

  try {
    const { nonce } = await receive("the challenge", "challenge");
    const identity = { client: CLIENT, role: "operator", scopes: SCOPES, auth: { token }, device: device(token, nonce) };
    await call("connect", { minProtocol: 3, maxProtocol: 4, ...identity });
  } catch (error) {
    socket.close();
    throw error;
  }
  return { call, close: () => socket.close() };
}
