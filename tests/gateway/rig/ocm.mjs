import assert from "node:assert/strict";
import { gateway, throughPlugin } from "./world.mjs";

/** Runs `ocm --json` and returns its report, with the exit code as `code` and all it printed as `output`. */
export async function ocm(...args) {
  const { code, stdout, stderr } = await gateway.exec(process.env.OCM_BIN, ["--json", ...args.map(String)]);
  const output = `ocm ${args.join(" ")}: exit ${code}\n${stdout}${stderr}`;
  assert.ok(stdout.startsWith("{"), output);
  return { ...JSON.parse(stdout), code, output };
}

/** Runs a command that must succeed, with this outcome for each session that it reports. */
async function succeed(outcome, args) {
  const report = await ocm(...args);
  assert.equal(report.code, 0, report.output);
  assert.deepEqual([...new Set(report.sessions.map((s) => s.outcome))], [outcome], report.output);
  return report;
}

export async function cleanup(...args) {
  const report = await succeed("cleaned", ["cleanup", ...args]);
  if (throughPlugin && gateway.running) assert.ok(report.sessions.every((s) => s.writer === "plugin"), report.output);
  return report;
}

export const archive = (...args) => succeed("archived", ["archive", ...args]);
export const restore = (...args) => succeed("restored", ["restore", ...args]);

/** Runs a command on one session that must pass it over and ask for attention. */
export async function skipped(...args) {
  const report = await ocm(...args);
  assert.deepEqual([report.code, report.sessions.map((s) => s.outcome)], [3, ["skipped"]], report.output);
  return report.sessions[0];
}
