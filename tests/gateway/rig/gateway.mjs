// A real OpenClaw gateway in a scratch HOME, kept offline and pointed at the mock model.
import { execFile, spawn } from "node:child_process";
import crypto from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { connect } from "./client.mjs";
import { until } from "./wait.mjs";

const SWITCHES = `NO_RESPAWN NO_AUTO_UPDATE DISABLE_BONJOUR SKIP_CHANNELS SKIP_BROWSER_CONTROL_SERVER SKIP_CANVAS_HOST
  SKIP_GMAIL_WATCHER SKIP_ACPX_RUNTIME`.split(/\s+/);
const readJson = (file) => JSON.parse(fs.readFileSync(file, "utf8"));

async function freePort() {
  const server = net.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** 2026.4 runs `npm install` for bundled providers even with plugins off, so it is shown only the core libraries. */
function corePluginsOnly(pkg, dir) {
  for (const name of ["speech-core", "media-understanding-core", "image-generation-core", "video-generation-core"]) {
    const target = pathToFileURL(path.join(pkg, "dist/extensions", name, "runtime-api.js"));
    fs.mkdirSync(path.join(dir, name), { recursive: true });
    fs.writeFileSync(path.join(dir, name, "runtime-api.js"), `export * from "${target}";\n`);
  }
  fs.writeFileSync(path.join(dir, "package.json"), '{ "type": "module" }\n');
  return dir;
}

export class Gateway {
  #process;
  #token = crypto.randomUUID();
  /** What ocm's config says while this gateway runs: "plugin", or nothing. */
  writer;
  isContained = false;

  /** `pkg` is the folder of the openclaw package; everything written goes under `home`. */
  constructor(pkg, home) {
    this.home = home;
    this.state = path.join(home, ".openclaw");
    this.log = path.join(home, "gateway.log");
    const [bin, tmp] = [path.join(home, "bin"), path.join(home, "tmp")];
    for (const dir of [this.state, bin, tmp]) fs.mkdirSync(dir, { mode: 0o700 });

    // `ocm doctor --isolate` looks for `openclaw` on the path.
    this.cli = path.join(bin, "openclaw");
    this.use(pkg);

    this.env = {
      PATH: [bin, path.dirname(process.execPath), "/usr/bin", "/bin"].join(":"),
      HOME: home,
      TMPDIR: tmp,
      TZ: "UTC",
      NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE,
      npm_config_offline: "true",
      ...Object.fromEntries(SWITCHES.map((name) => [`OPENCLAW_${name}`, "1"])),
    };
    if (this.release < 202607) {
      this.env.OPENCLAW_BUNDLED_PLUGINS_DIR = corePluginsOnly(pkg, path.join(home, "plugins"));
      this.env.OPENCLAW_LOG_LEVEL = "silent"; // it ignores `logging.file`, and would write outside `home`
    }
  }

  /** Makes this package the one that the next start runs. */
  use(pkg) {
    const [year, month, number] = readJson(path.join(pkg, "package.json")).version.split(".").map((part) => parseInt(part));
    this.release = year * 100 + month;
    this.build = this.release * 100 + number;
    const command = [process.execPath, "--import", path.join(import.meta.dirname, "offline.mjs"), path.join(pkg, "openclaw.mjs")];
    fs.writeFileSync(this.cli, `#!/bin/sh\nexec ${command.map((word) => `'${word}'`).join(" ")} "$@"\n`, { mode: 0o700 });
  }

  /** With `plugin`, ocm's plugin is enabled; `installPlugin` puts it there. */
  async configure(modelUrl, { plugin = false } = {}) {
    const config = readJson(path.join(import.meta.dirname, "openclaw.json"));
    config.gateway.port = this.port = await freePort();
    config.gateway.auth.token = this.#token;
    config.logging = { file: path.join(this.home, "openclaw.log") };
    // The daily reset is on, as restore must cope with it, but cannot fall within a test run.
    config.session = { reset: { mode: "daily", atHour: (new Date().getUTCHours() + 12) % 24 } };
    // Otherwise 2026.8 and later recall every private chat, and `archive` leaves its words.
    config.session.dmScope = "per-peer";
    // Otherwise 2026.8.1 to 2026.9.2 make one test's choice of model that of every later chat.
    if (this.release >= 202608) config.agents.defaults.modelSelectionScope = "session";
    config.models.providers.mock.baseUrl = modelUrl;
    if (plugin) config.plugins = { enabled: true, allow: ["ocm"], slots: { memory: "none" }, entries: { ocm: { enabled: true } } };
    if (this.release >= 202609) config.models.catalogRefresh = { enabled: false };
    else if (this.release >= 202607) config.models.pricing = { enabled: false };
    fs.writeFileSync(path.join(this.state, "openclaw.json"), JSON.stringify(config, null, 2), { mode: 0o600 });
  }

  /** As on a host that has no `openclaw`: ocm only writes the files. */
  async installPlugin(ocm) {
    const { code, stdout, stderr } = await this.exec("env", ["PATH=/nonexistent", ocm, "plugin", "install"]);
    if (code !== 3) throw new Error(`ocm plugin install: exit ${code}\n${stdout}${stderr}`);
  }

  /** Sets `writer` in ocm's config, or removes it. */
  setWriter(writer) {
    const file = path.join(this.state, "ocm/config.json5");
    fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
    fs.writeFileSync(file, JSON.stringify({ ...(fs.existsSync(file) && readJson(file)), writer }));
  }

  /** Runs a program as the gateway's user would: same HOME, same PATH. */
  exec(program, args) {
    return new Promise((resolve) => {
      const options = { env: this.env, cwd: this.home, timeout: 300_000, maxBuffer: Infinity };
      execFile(program, args, options, (error, stdout, stderr) => resolve({ code: error ? (error.code ?? error.signal) : 0, stdout, stderr }));
    });
  }

  get running() {
    return this.#process?.exitCode === null && this.#process.signalCode === null;
  }

  /** Its own PID and mount namespaces, with the state folder at another path and nothing at the host's. */
  #container() {
    const inside = path.join(this.home, "container");
    fs.mkdirSync(inside, { recursive: true });
    const setUp = `mount -t tmpfs tmpfs "$0" && mkdir "$0/.openclaw" "$0/tmp" && mount --bind "$HOME/.openclaw" "$0/.openclaw" &&
      mount -t tmpfs -o ro tmpfs "$HOME/.openclaw" && cd "$0" && HOME="$0" TMPDIR="$0/tmp" exec "$@"`;
    const asRoot = process.getuid() === 0 ? [] : ["--map-root-user"];
    return ["unshare", ...asRoot, "--pid", "--mount", "--fork", "--mount-proc", "--kill-child", "sh", "-c", setUp, inside];
  }

  /** The start of a command that runs in that container. */
  inside() {
    const spaces = `/proc/${this.#process.pid}/ns`;
    const asRoot = process.getuid() === 0 ? [] : [`--user=${spaces}/user`, "--preserve-credentials"];
    const home = path.join(this.home, "container");
    return ["nsenter", ...asRoot, `--pid=${spaces}/pid_for_children`, `--mount=${spaces}/mnt`, "env", `HOME=${home}`, `TMPDIR=${home}/tmp`];
  }

  async start() {
    const log = fs.openSync(this.log, "a");
    const [program, ...args] = [...(this.isContained ? this.#container() : []), this.cli, "gateway", "run"];
    this.#process = spawn(program, args, { env: this.env, cwd: this.home, detached: true, stdio: ["ignore", log, log] });
    fs.closeSync(log);
    this.client = await until("the gateway to start", () => this.#ready(), 300_000);
    if (!this.writer) return;
    this.setWriter(this.writer);
    await until("the plugin to start", async () => (await this.exec(process.env.OCM_BIN, ["plugin", "status"])).stdout.includes("self-test"));
  }

  async #ready() {
    if (!this.running) throw new Error(`the gateway exited:\n${fs.readFileSync(this.log, "utf8").slice(-2000)}`);
    let client;
    try {
      client = await connect(this.port, this.#token);
      await client.call("chat.history", { sessionKey: "agent:main:main", limit: 1 });
      return client;
    } catch (error) {
      client?.close();
      if (!/UNAVAILABLE|closed/.test(error.message)) throw error;
    }
  }

  /** Signals the process group, since the launcher may run the gateway as a child. */
  signal(name) {
    if (this.running) process.kill(-this.#process.pid, name);
  }

  /** A stopped gateway runs no plugin, so ocm may then write by itself. */
  async stop(signal = "SIGTERM") {
    if (this.writer) this.setWriter(undefined);
    this.client?.close();
    this.signal(signal);
    await until("the gateway to stop", () => !this.running);
  }
}
