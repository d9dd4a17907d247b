import { AuthStore } from "../auth/auth-store.ts";
import { Backend } from "../backend/backend.ts";
import type { Database } from "../backend/database.ts";
import type { PageOptions } from "../backend/pages.ts";
import { Leases } from "../lease/leases.ts";
import { Alarms } from "../membership/alarms.ts";
import { Directory } from "../membership/directory.ts";
import { Store } from "../mvcc/store.ts";

/** All that the log's entries have built. A snapshot or a repair replaces it as a whole. */
export class State {
  readonly backend: Backend;
  readonly store: Store;
  readonly leases: Leases;
  readonly directory: Directory;
  readonly alarms: Alarms;
  readonly auth: AuthStore;

  /** An empty state. */
  constructor(database: Database, options: PageOptions, leaseTime: () => number) {
    this.backend = new Backend(database, options);
    this.leases = new Leases(this.backend, leaseTime);
    this.store = new Store(this.backend, this.leases);
    this.directory = new Directory(this.backend);
    this.alarms = new Alarms(this.backend);
    this.auth = new AuthStore(this.backend, leaseTime);
  }

  /** The one way from disk to memory: at start, after a snapshot and after a repair. */
  async load(): Promise<void> {
    await this.store.load();
    this.leases.load();
    this.auth.load();
  }
}
