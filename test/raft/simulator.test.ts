import { expect, test } from "vitest";
import { simulate } from "./simulator.ts";

/** RAFT_SEEDS=17 replays one seed, and RAFT_SEEDS=0-5000 soaks. */
const chosen = process.env["RAFT_SEEDS"];
const [first = 0, last = first] = (chosen ?? "0-399").split("-").map(Number);

const RARE = [
  "acknowledged tail lost",
  "campaignNow",
  "crash during a write",
  "entries replaced",
  "failover",
  "leader removed",
  "learner added",
  "learner promoted",
  "log restarted at the state",
  "member removed",
  "only a majority healed",
  "proposal busy",
  "readIndex",
  "snapshot ignored",
  "snapshot installed",
  "voter added",
];

test("clusters stay safe through faults, and recover after them", { timeout: 0 }, () => {
  const seen = new Set<string>();
  for (let seed = first; seed <= last; seed++) {
    for (const mark of simulate(seed).keys()) seen.add(mark);
  }
  if (chosen === undefined) expect([...seen]).toEqual(expect.arrayContaining(RARE));
});

test("a seed replays exactly", () => {
  expect(simulate(first)).toEqual(simulate(first));
});
