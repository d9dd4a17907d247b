import type { Checkpoint } from "../../src/raft/types.ts";

export function checkpointAt(index: number): Checkpoint {
  const voters = [2n ** 63n + 1n];
  return { index, term: 2, configuration: { voters, learners: [], context: Buffer.from("urls") } };
}
