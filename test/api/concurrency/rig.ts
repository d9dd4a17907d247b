import type { Work } from "../../../src/base/work.ts";
import type { Member } from "../../../src/member/member.ts";
import { WatchableStore } from "../../../src/watch/watchable-store.ts";
import { StoreRig, finish, headers } from "../../mvcc/rig.ts";
import { ManualClock } from "../../support/manual-clock.ts";

/** A real store and real watches, behind as much of a member as a line needs. */
export class LineRig extends StoreRig {
  readonly clock = new ManualClock();
  readonly watchable = new WatchableStore({
    clock: this.clock,
    onDamage(error) {
      throw error;
    },
  });
  readonly member = {
    headers,
    watchable: this.watchable,
    replica: { applier: { state: this }, environment: { clock: this.clock } },
    read: async (_: string, job: (state: unknown) => Work<void>) => finish(job(this)),
  } as unknown as Member;

  constructor() {
    super();
    this.watchable.attach(this.store);
  }

  /** Delivers all that has happened. */
  async settle() {
    this.watchable.notify();
    do await new Promise(setImmediate);
    while (this.clock.settle() > 0);
  }

  /** The changes arrive in a new state whose history is compacted, as in a snapshot or a repair. */
  async replaceState(change: () => void) {
    this.watchable.detach();
    change();
    this.put("filler");
    this.store.compact(this.store.revision);
    finish(this.store.sweep());
    await this.reload();
    this.watchable.attach(this.store);
    await this.settle();
  }
}
