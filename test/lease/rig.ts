import { packToKeep } from "../../src/base/packing.ts";
import { applyCommand } from "../../src/member/commands.ts";
import { CommandKind } from "../../src/member/entries.ts";
import { State } from "../../src/member/state.ts";
import { codecs } from "../../src/wire/schema.ts";
import { checkpointAt } from "../backend/checkpoint.ts";
import { bytes, finish, headers } from "../mvcc/rig.ts";
import { MemoryDatabase } from "../support/memory-database.ts";

export const TERM = 3;

/** One member's state, changed by real commands, each in an entry of its own. */
export class LeaseRig {
  nowMs = 0;
  index = 0;
  private readonly database = new MemoryDatabase();
  state = this.emptyState();

  get leases() {
    return this.state.leases;
  }

  get keys() {
    const { index, rows, revision } = this.state.store;
    const found = index.slice({ start: "\0", end: "\xff" }, revision, 100, false);
    return found.rows.map((row) => rows.key(row));
  }

  grant(ID: bigint, TTL: number) {
    this.apply(CommandKind.LeaseGrant, codecs.LeaseGrantRequest.encode({ ID, TTL }));
    return this.leases.all.get(ID)!;
  }

  renew(ID: bigint) {
    const request = codecs.LeaseKeepAliveRequest.encode({ ID });
    return codecs.LeaseKeepAliveResponse.decode(this.apply(CommandKind.LeaseRenew, request)).TTL;
  }

  revoke(ID: bigint) {
    this.apply(CommandKind.LeaseRevoke, codecs.LeaseRevokeRequest.encode({ ID }));
  }

  put(key: string, lease: bigint) {
    this.apply(CommandKind.Put, codecs.PutRequest.encode({ key: bytes(key), lease }));
  }

  expire(id: bigint, renewedIndex: number, term = TERM) {
    this.apply(CommandKind.LeaseExpire, packToKeep([term, [[id, renewedIndex]]]));
  }

  endEpoch(epoch = this.leases.epoch, term = TERM) {
    this.apply(CommandKind.LeaseEpoch, packToKeep([term, epoch]));
  }

  async restart() {
    await this.state.backend.flush(checkpointAt(this.index));
    this.state = this.emptyState();
    await this.state.load();
  }

  private emptyState() {
    return new State(this.database, { pageBytes: 8192, cacheBytes: 2 ** 24 }, () => this.nowMs);
  }

  private apply(kind: CommandKind, request: Buffer) {
    const entry = { index: ++this.index, term: TERM, data: request, configuration: undefined };
    const context = { state: this.state, entry, isOrigin: true, headers, notifyWatchers() {} };
    const work = applyCommand({ kind, request, user: "" }, context);
    return Buffer.isBuffer(work) ? work : finish(work);
  }
}
