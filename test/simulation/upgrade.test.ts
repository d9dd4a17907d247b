import { expect } from "vitest";
import { packToKeep } from "../../src/base/packing.ts";
import { CommandKind, ENTRY_FORMAT, formatOf } from "../../src/member/entries.ts";
import { NO_BYTES } from "../../src/wire/protobuf.ts";
import { settle } from "./liveness.ts";
import { scenario } from "./scenario.ts";

const NEXT_KIND: number = 32 * ENTRY_FORMAT;

scenario(
  "a new kind of command waits for the last member's upgrade",
  { seeds: 1 },
  async (cluster, ...machines) => {
    const kinds = Object.values(CommandKind).filter((kind) => typeof kind === "number");
    expect(Math.max(...kinds.map(formatOf))).toBe(ENTRY_FORMAT);
    const { member } = machines[0]!;
    for (const { id, name } of machines) {
      await expect(member.propose(NEXT_KIND, NO_BYTES)).rejects.toThrow("finish the upgrade");
      const listing = { name, clientUrls: [], entryFormat: ENTRY_FORMAT + 1 };
      await member.propose(CommandKind.Publish, packToKeep([id, listing]), "member");
    }
    await settle(cluster);
    expect(member.allApply(NEXT_KIND)).toBe(true);
  },
);
