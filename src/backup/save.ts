// Streams a backup while writes go on. One instant is noted: a revision, a compaction point, and
// the small tables. The history up to that revision is then read in slices, under a pin.
import type { Work } from "../base/work.ts";
import type { AuthContents } from "../auth/auth-store.ts";
import type { Lease, Leases } from "../lease/leases.ts";
import type { Member } from "../member/member.ts";
import type { State } from "../member/state.ts";
import { EtcdRecords } from "../mvcc/etcd-records.ts";
import { Ranking } from "../mvcc/ranking.ts";
import { SLICE } from "../mvcc/store.ts";
import { Code, EtcdError } from "../wire/errors.ts";
import { toKey } from "../wire/keys.ts";
import type { AlarmMember } from "../wire/messages.ts";
import { codecs } from "../wire/schema.ts";
import { MAX_KEY_BYTES } from "./bolt-pages.ts";
import type { BoltRecord, Records } from "./bolt-pages.ts";
import { listed, sorted, writeBolt } from "./bolt-writer.ts";
import type { Chunk } from "./bolt-writer.ts";
import { Bucket, MEMBERSHIP_BUCKETS } from "./records.ts";
import { encodeAlarm, encodeInteger, encodeLease, encodeRevision } from "./records.ts";

/** After this many election timeouts without a leader, none is waited for. */
const LEADERLESS_ELECTIONS = 2;

export interface BackupChunk extends Chunk {
  readonly revision: number;
}

/** A request that is half applied has changed none of this yet. */
interface Instant {
  readonly state: State;
  readonly applied: { readonly index: number; readonly term: number };
  readonly revision: number;
  readonly compactRevision: number;
  readonly leases: readonly Lease[];
  readonly auth: AuthContents;
  readonly alarms: readonly AlarmMember[];
  readonly unpin: () => void;
}

/** The last chunk is the SHA-256 of the others. */
export async function* saveBackup(member: Member): AsyncGenerator<BackupChunk, void, void> {
  await catchUp(member);
  const instant = await member.look("serializable", (state): Instant => ({
    state,
    applied: member.replica.applier.applied,
    revision: state.store.revision,
    compactRevision: state.store.compactRevision,
    leases: [...state.leases.all.values()],
    auth: state.auth.export(),
    alarms: state.alarms.list(),
    unpin: state.store.pin(),
  }));
  try {
    const steps = fileOf(instant);
    for await (const chunk of oneEachTurn(member, instant.state, steps)) {
      if (chunk !== undefined) yield { ...chunk, revision: instant.revision };
    }
  } finally {
    instant.unpin();
  }
}

/** Waits for every acknowledged write. With the majority lost, what this member has must do. */
async function catchUp(member: Member): Promise<void> {
  const { replica } = member;
  const { clock, logger } = replica.environment;
  const patienceMs = LEADERLESS_ELECTIONS * replica.options.electionMs;
  const isCutOff = (): boolean =>
    clock.now() - (replica.leaderlessSinceMs ?? Infinity) > patienceMs;
  let isOver = false;
  await Promise.race([
    member.look("linearizable", () => {}),
    member.until(() => isOver || isCutOff(), Infinity),
  ]).finally(() => (isOver = true));
  if (isCutOff()) logger.warn({}, "there is no leader, so this backup may lack the latest writes");
}

function* fileOf(instant: Instant): Generator<Chunk | void, void, void> {
  const { state, applied, revision, compactRevision, auth, alarms } = instant;
  const leases = yield* leaseRecords(state.leases, instant.leases);
  // Without garbage, the file is the same however far a sweep has got.
  const { rows } = state.store;
  const history = yield* EtcdRecords.select(
    state.store,
    revision,
    (row) => rows.garbageAt(row) > compactRevision,
  );
  const marks = compactRevision < 0 ? [] : ["finishedCompactRev", "scheduledCompactRev"];
  const meta = [
    named("consistent_index", encodeInteger(applied.index)),
    named("term", encodeInteger(Math.max(1, applied.term))),
    ...marks.map((mark) => named(mark, encodeRevision(compactRevision))),
  ];
  const authMeta = [
    named("authEnabled", Buffer.of(auth.isEnabled ? 1 : 0)),
    named("authRevision", encodeInteger(auth.revision)),
  ];
  yield* writeBolt(
    new Map<string, Records>([
      [Bucket.leases, listed(leases)],
      [Bucket.meta, listed(sorted(meta))],
      [Bucket.auth, listed(authMeta)],
      [Bucket.users, listed(auth.users.map((user) => named(user.name, codecs.User.encode(user))))],
      [Bucket.roles, listed(auth.roles.map((role) => named(role.name, codecs.Role.encode(role))))],
      [Bucket.alarms, listed(sorted(alarms.map(encodeAlarm)))],
      ...MEMBERSHIP_BUCKETS.map((name) => [name, listed([])] as const),
      [Bucket.history, history],
    ]),
  );
}

function* leaseRecords(book: Leases, leases: readonly Lease[]): Work<BoltRecord[]> {
  const ranking = new Ranking<BoltRecord>(Infinity, false);
  for (const [position, lease] of leases.entries()) {
    const remainingSeconds = Math.max(1, Math.ceil(book.remainingMs(lease) / 1000));
    const record = encodeLease({ id: lease.id, ttlSeconds: lease.ttlSeconds, remainingSeconds });
    ranking.add(record, toKey(record.key));
    if ((position + 1) % SLICE === 0) yield;
  }
  return yield* ranking.finish();
}

function named(name: string | Buffer, value: Buffer): BoltRecord {
  const key = Buffer.from(name);
  if (key.length <= MAX_KEY_BYTES) return { key, value };
  throw new EtcdError(
    Code.FailedPrecondition,
    `a backup cannot hold a user or role whose name is over ${MAX_KEY_BYTES} bytes; delete it`,
  );
}

/** Damage starts a repair, and a repair or a snapshot from the leader ends the backup. */
async function* oneEachTurn<Step>(
  member: Member,
  state: State,
  steps: Iterator<Step, void>,
): AsyncIterable<Step> {
  for (;;) {
    const next = await member.look("serializable", (current) => {
      if (current === state) return steps.next();
      throw new EtcdError(Code.Unavailable, "the state was replaced during the backup; try again");
    });
    if (next.done === true) return;
    yield next.value;
    await new Promise<void>((wake) => member.replica.environment.clock.soon(wake));
  }
}
