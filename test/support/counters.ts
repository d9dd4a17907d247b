import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import type { MemberProcess, TestCluster } from "./cluster.ts";
import { bytes } from "./rpc.ts";

/**
 * Writers that each put one key again and again. A key's version counts the puts that took
 * effect, so it exposes a lost write and a doubled one alike.
 */
export class Counters {
  acknowledged = 0;
  readonly errors: string[] = [];
  private readonly tallies: { key: string; sure: number; unsure: number }[] = [];
  private readonly writers: Promise<void>[] = [];
  private isRunning = true;

  constructor(
    private readonly cluster: TestCluster,
    through: readonly MemberProcess[],
    { each = 8, valueBytes = 100 } = {},
  ) {
    onTestFinished(() => void (this.isRunning = false));
    for (const member of through) {
      for (let i = 0; i < each; i++)
        this.writers.push(this.write(member, `counter/${member.name}/${i}`, valueBytes));
    }
  }

  /** Resolves once this many more writes have been acknowledged. */
  async advance(writes: number) {
    const target = this.acknowledged + writes;
    await expect.poll(() => this.acknowledged, { interval: 5 }).toBeGreaterThanOrEqual(target);
  }

  async stop() {
    this.isRunning = false;
    await Promise.all(this.writers);
  }

  async expectNoneLostOrDoubled(member?: MemberProcess) {
    for (const { key, sure, unsure } of this.tallies) {
      const { kvs } = await this.cluster.rpc(member).call("Range", { key: bytes(key) });
      const version = Number(kvs[0]?.version ?? 0);
      expect(version, key).toBeGreaterThanOrEqual(sure);
      expect(version, key).toBeLessThanOrEqual(sure + unsure);
    }
  }

  private async write(member: MemberProcess, key: string, valueBytes: number) {
    const tally = { key, sure: 0, unsure: 0 };
    this.tallies.push(tally);
    while (this.isRunning) {
      if (!member.isRunning) {
        await sleep(10);
        continue;
      }
      try {
        await this.cluster
          .rpc(member)
          .call("Put", { key: bytes(key), value: Buffer.alloc(valueBytes) }, { timeoutMs: 10_000 });
        tally.sure++;
        this.acknowledged++;
      } catch (error) {
        tally.unsure++;
        this.errors.push(String(error));
        await sleep(10);
      }
    }
  }
}
