import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { type Operation, Violation } from "../history/history.ts";
import { tempFolder } from "../support/cluster.ts";
import { Rpc } from "../support/rpc.ts";
import { runChaos } from "./chaos.ts";
import type { Fault } from "./faults.ts";
import { drawTimeline } from "./timeline.ts";

test("real members keep their promises through every fault", { timeout: 280_000 }, async () => {
  const folder = mkdtempSync(join(tmpdir(), "quorate-chaos-"));
  const { failure } = await runChaos({ folder, seed: 1, durationMs: 0 });
  expect(failure, `see ${folder}/timeline.html`).toBeUndefined();
  rmSync(folder, { recursive: true });
});

async function failureOf(strike: Fault["strike"]) {
  const folder = tempFolder();
  const faults = [{ name: "sabotage", place: "processes", strike } as const];
  const { failure } = await runChaos({ folder, seed: 1, durationMs: 0, size: 1, faults });
  const read = (name: string) => readFileSync(join(folder, name), "utf8");
  return { message: failure?.message, read };
}

test("a change that no client made fails the run, and leaves the evidence", async () => {
  const { message, read } = await failureOf(async ({ victim }) => {
    const rpc = new Rpc(victim.clientUrl);
    await rpc.put("k0", "forged").finally(() => rpc.close());
    return true;
  });
  expect(message).toContain("a change has no cause");
  expect(read("history.json")).toContain('"value":"forged"');
  expect(read("timeline.html")).toMatch(/a change has no cause.*class="fault".*>sabotage m\d/s);
  expect(read("m1.log")).toContain("a leader was elected");
});

test("a member that exits by itself fails the run", async () => {
  const { message } = await failureOf(async ({ victim }) => Boolean(await victim.kill()));
  expect(message).toMatch(/^m\d exited by itself/);
});

test("a fault that never has an effect fails the run", async () => {
  const { message } = await failureOf(async () => false);
  expect(message).toBe("the run had none of: sabotage");
});

test("on the timeline, users' text stays text and the blamed operation stands out", () => {
  const text = `"'><script>alert(1)</script>&`;
  const put = (startMs: number): Operation => ({
    client: 0,
    member: text,
    request: { kind: "put", key: text, value: text, lease: 0 },
    startMs,
    endMs: startMs + 5,
    error: text,
  });
  const operations = [put(0), put(60_000), put(61_000), put(120_000)];
  const strikes = [{ fault: text, victim: text, startMs: 59_000 }];
  const failure = new Violation(text, operations[2]);
  const page = drawTimeline({ operations, watches: [] }, strikes, failure);
  expect(page).not.toMatch(/<script|"'/);
  expect(page).toContain("<pre>&#34;&#39;&#62;&#60;script&#62;alert(1)&#60;/script&#62;&#38;");
  const styles = [...page.matchAll(/<i class="(\w+)"/g)].map(([, style]) => style);
  expect(styles).toEqual(["fault", "unknown", "blamed"]);
});
