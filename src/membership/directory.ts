import type { Backend } from "../backend/backend.ts";
import type { Table } from "../backend/table.ts";
import type { MemberId } from "../raft/types.ts";
import { formatId } from "./roster.ts";

/** What a member says of itself when it starts. */
export interface Listing {
  readonly name: string;
  readonly clientUrls: readonly string[];
  /** The newest format of command that it can apply. */
  readonly entryFormat: number;
}

export class Directory {
  readonly #table: Table<Listing>;

  constructor(backend: Backend) {
    this.#table = backend.table("members");
  }

  /** Undefined until the member has started. */
  get(id: MemberId): Listing | undefined {
    return this.#table.get(formatId(id));
  }

  /** One that has not started yet is taken to know only the first format. */
  allApply(members: readonly MemberId[], format: number): boolean {
    return members.every((id) => (this.get(id)?.entryFormat ?? 1) >= format);
  }

  set(id: MemberId, listing: Listing): void {
    this.#table.set(formatId(id), listing);
  }

  delete(id: MemberId): void {
    this.#table.delete(formatId(id));
  }
}
