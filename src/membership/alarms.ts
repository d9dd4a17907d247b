import type { Backend } from "../backend/backend.ts";
import type { Table } from "../backend/table.ts";
import { AlarmType } from "../wire/messages.ts";
import type { AlarmMember } from "../wire/messages.ts";
import { formatId } from "./roster.ts";

const rowOf = ({ memberID, alarm }: AlarmMember): string => `${alarm}/${formatId(memberID)}`;

/** An alarm names the member that raised it, and holds for the whole cluster. */
export class Alarms {
  readonly #table: Table<AlarmMember>;

  constructor(backend: Backend) {
    this.#table = backend.table("alarms");
  }

  /** NONE lists every type. */
  list(type: AlarmType = AlarmType.NONE): AlarmMember[] {
    return [...this.#table.rows.values()]
      .filter(({ alarm }) => type === AlarmType.NONE || alarm === type)
      .sort((a, b) => (rowOf(a) < rowOf(b) ? -1 : 1));
  }

  isRaised(type: AlarmType): boolean {
    return this.#table.rows.size > 0 && this.list(type).length > 0;
  }

  raise(alarm: AlarmMember): void {
    this.#table.set(rowOf(alarm), alarm);
  }

  /** Tells whether it was raised. */
  clear(alarm: AlarmMember): boolean {
    const wasRaised = this.#table.get(rowOf(alarm)) !== undefined;
    this.#table.delete(rowOf(alarm));
    return wasRaised;
  }
}
