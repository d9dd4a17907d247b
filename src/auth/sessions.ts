// The logins behind simple tokens. Only a token's SHA-256 is replicated, so whoever reads the log
// or the database learns nothing that would let them in.
//
// A session ends as a lease does: each member keeps its own deadline, and the leader proposes the
// removal. Using a token renews it through the log, but at most once in a tenth of its TTL. The
// deadline allows for that tenth, so no token ends less than a TTL after its last use.
import type { Backend } from "../backend/backend.ts";
import type { Table } from "../backend/table.ts";
import { etcdError } from "../wire/errors.ts";

/** Past this, that user's logins are refused until some expire. */
export const MAX_SESSIONS_PER_USER = 100_000;
const RENEWAL_SHARE = 0.1;

type StoredSession = readonly [
  name: string,
  loginRevision: number,
  ttlMs: number,
  renewedIndex: number,
];

export type EndedSession = readonly [digest: string, renewedIndex: number];

export interface Session {
  readonly name: string;
  readonly loginRevision: number;
  readonly ttlMs: number;
  readonly renewedIndex: number;
  /** These two are on this member's lease clock. They are not replicated. */
  readonly deadlineMs: number;
  renewAtMs: number;
}

export class Sessions {
  readonly #stored: Table<StoredSession>;
  readonly #now: () => number;
  readonly #sessions = new Map<string, Session>();
  readonly #counts = new Map<string, number>();

  constructor(backend: Backend, now: () => number) {
    this.#stored = backend.table("auth-sessions");
    this.#now = now;
  }

  load(): void {
    for (const [digest, stored] of this.#stored.rows) {
      // Other members' timers are further along than the one that starts here.
      this.#startTimer(digest, stored).renewAtMs = -Infinity;
      this.#count(stored[0], 1);
    }
  }

  /** Unless it has run out. */
  get(digest: string): Session | undefined {
    const session = this.#sessions.get(digest);
    return session !== undefined && this.#now() < session.deadlineMs ? session : undefined;
  }

  /** Tells whether the caller should propose a renewal now. */
  noteUse(session: Session): boolean {
    const now = this.#now();
    if (now < session.renewAtMs) return false;
    session.renewAtMs = now + session.ttlMs * RENEWAL_SHARE;
    return true;
  }

  open(digest: string, stored: StoredSession): void {
    const [name] = stored;
    if ((this.#counts.get(name) ?? 0) >= MAX_SESSIONS_PER_USER) throw etcdError("tooManyRequests");
    this.#count(name, 1);
    this.#stored.set(digest, stored);
    this.#startTimer(digest, stored);
  }

  renew(digest: string, index: number): void {
    const session = this.#sessions.get(digest);
    if (session === undefined) return;
    const stored: StoredSession = [session.name, session.loginRevision, session.ttlMs, index];
    this.#stored.set(digest, stored);
    this.#startTimer(digest, stored);
  }

  /** Those that have run out, in this member's opinion. */
  ended(limit: number): EndedSession[] {
    const now = this.#now();
    const ended: EndedSession[] = [];
    for (const [digest, { deadlineMs, renewedIndex }] of this.#sessions) {
      if (deadlineMs <= now && ended.push([digest, renewedIndex]) === limit) break;
    }
    return ended;
  }

  /** Does nothing if it has been renewed since. */
  close([digest, renewedIndex]: EndedSession): void {
    const session = this.#sessions.get(digest);
    if (session?.renewedIndex !== renewedIndex) return;
    this.#sessions.delete(digest);
    this.#stored.delete(digest);
    this.#count(session.name, -1);
  }

  #startTimer(digest: string, [name, loginRevision, ttlMs, renewedIndex]: StoredSession): Session {
    const renewAtMs = this.#now() + ttlMs * RENEWAL_SHARE;
    const deadlineMs = renewAtMs + ttlMs;
    const session = { name, loginRevision, ttlMs, renewedIndex, deadlineMs, renewAtMs };
    this.#sessions.set(digest, session);
    return session;
  }

  #count(name: string, change: number): void {
    const count = (this.#counts.get(name) ?? 0) + change;
    if (count === 0) this.#counts.delete(name);
    else this.#counts.set(name, count);
  }
}
