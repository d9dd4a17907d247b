// Joining a line is one write, and so is leaving it. The care is in leaving: a call that gave up
// must take its key away, yet its client may have tried again, with the same lease and so the
// same key, through another member.
//
//   call 1 on A:  put (revision 7)    gives up ............... delete if still at 7: does nothing
//   call 2 on B:                      put (revision 8)   wins
//
// So every call writes the key, even if it is there, and the last to write it answers for it.
import type { Caller } from "../../auth/caller.ts";
import { objection } from "../../auth/permission.ts";
import { deferred } from "../../base/deferred.ts";
import { requestTimeoutMs } from "../../member/environment.ts";
import { Code, EtcdError, etcdError, isEtcdError, withoutCode } from "../../wire/errors.ts";
import type { ResponseHeaderFields } from "../../wire/header.ts";
import { keyBytes, keysUnder, rangeFields } from "../../wire/keys.ts";
import type { Key, KeyRange } from "../../wire/keys.ts";
import { CompareResult, CompareTarget } from "../../wire/messages.ts";
import type { TxnRequest } from "../../wire/messages.ts";
import { NO_BYTES } from "../../wire/protobuf.ts";
import type { Draft } from "../../wire/schema.ts";
import type { ApiContext } from "../context.ts";
import type { Call } from "../service.ts";
import type { LocalClient } from "./local-client.ts";
import { WaitingRoom } from "./waiting-room.ts";
import type { Place } from "./waiting-room.ts";

/** For a call that brings no lease. Nobody renews it. */
const DEFAULT_TTL_SECONDS = 60;
const RETRY_MS = 100;

export interface Entrant {
  /** What etcd calls it in an error. */
  readonly kind: "mutex" | "election";
  readonly name: Buffer;
  readonly lease: bigint;
  readonly value: Buffer;
}

export interface Win {
  readonly header: ResponseHeaderFields;
  readonly key: Buffer;
  /** The key's create revision. */
  readonly rev: number;
  readonly lease: bigint;
}

/** A place, and whether no other key was in the line when it was taken. */
type Joined = Place & { readonly isAlone: boolean };

export class Contest {
  readonly #context: ApiContext;
  readonly #ask: LocalClient;
  readonly #rooms = new Map<Key, WaitingRoom>();

  constructor(context: ApiContext, ask: LocalClient) {
    this.#context = context;
    this.#ask = ask;
  }

  /** Resolves once the entrant's key is the oldest under the name. */
  async win(entrant: Entrant, call: Call): Promise<Win> {
    const { member, clock } = this.#context;
    const range = keysUnder(entrant.name);
    const lease =
      entrant.lease || (await this.#ask("LeaseGrant", { TTL: DEFAULT_TTL_SECONDS }, call)).ID;
    const key = range.start + lease.toString(16);

    // The client may stop waiting for the write, but it would have to be undone, so we may not.
    const patientCall = errandOf(call.caller ?? "nobody");
    const joining = this.#join(range, key, { ...entrant, lease }, patientCall);
    const outcome = deferred<number>();
    const stopTimer = clock.after(requestTimeoutMs(member.replica.options), () =>
      outcome.reject(withoutCode(etcdError("timeout"))),
    );
    call.onCancel(() => outcome.reject(etcdError("canceled")));
    let isKeyGone = false;
    let stopWaiting: (() => void) | undefined;
    try {
      await Promise.race([joining, outcome.promise]).finally(stopTimer);
      const place = await joining;
      if (place.isAlone) outcome.resolve(place.modRevision);
      else {
        stopWaiting = this.#roomFor(range).add({
          place,
          onTurn: outcome.resolve,
          onKeyGone: () => {
            isKeyGone = true;
            outcome.reject(new EtcdError(Code.Unknown, `${entrant.kind}: session is expired`));
          },
          onError: outcome.reject,
        });
      }
      const header = member.headers.at(await outcome.promise);
      if (!place.isAlone) await this.#checkStillAllowed(range, call);
      return { header, key: keyBytes(key), rev: place.createRevision, lease };
    } catch (error) {
      stopWaiting?.();
      if (!isKeyGone) void this.#withdraw(range, key, joining);
      throw error;
    }
  }

  async #join(range: KeyRange, key: Key, { lease, value }: Entrant, call: Call): Promise<Joined> {
    const success = [
      { requestPut: { key: keyBytes(key), value, lease, prevKv: true } },
      // This also asks for the permission to read the line.
      { requestRange: { countOnly: true, ...rangeFields(range) } },
    ];
    const { header, responses } = await this.#ask("Txn", { success }, call);
    const modRevision = Number(header!.revision);
    const createRevision = Number(responses[0]!.responsePut!.prevKv?.createRevision ?? modRevision);
    return { key, createRevision, modRevision, isAlone: responses[1]!.responseRange!.count === 1n };
  }

  /** A wait may outlast the permission that it began with. */
  async #checkStillAllowed(range: KeyRange, { caller = "nobody" }: Call): Promise<void> {
    const error = await this.#context.member.look("serializable", (state) =>
      objection(state, caller, (_, may) => may.read(range) && may.write(range), NO_BYTES),
    );
    if (error !== undefined) throw withoutCode(error);
  }

  #roomFor(range: KeyRange): WaitingRoom {
    let room = this.#rooms.get(range.start);
    if (room === undefined) {
      room = new WaitingRoom(this.#context.member, range, () => this.#rooms.delete(range.start));
      this.#rooms.set(range.start, room);
    }
    return room;
  }

  async #withdraw(range: KeyRange, key: Key, joining: Promise<Place>): Promise<void> {
    let place: Place | undefined;
    try {
      place = await joining;
    } catch (error) {
      // Only a snapshot makes a patient write time out. Any other error means that it failed.
      if (!isEtcdError(error, "timeout")) return ignoreRefusal(error);
    }
    const isCreator = place !== undefined && place.createRevision === place.modRevision;
    // The key must go even if its user has since lost the right to it.
    const call = errandOf("member");
    for (;;) {
      try {
        place ??= await this.#findPlace(key);
        if (place !== undefined) await this.#ask("Txn", withdrawal(range, place, isCreator), call);
        return;
      } catch (error) {
        const mayPass = isEtcdError(error, "timeout") || isEtcdError(error, "tooManyRequests");
        if (!mayPass) return ignoreRefusal(error);
        await new Promise<void>((retry) => this.#context.clock.after(RETRY_MS, retry));
      }
    }
  }

  #findPlace(key: Key): Promise<Place | undefined> {
    const { member } = this.#context;
    return member.look("linearizable", ({ store }) => store.index.at(key, store.revision));
  }
}

/** A key that some other call may have created is spared if it is first: that call may have won. */
function withdrawal(range: KeyRange, place: Place, isCreator: boolean): Draft<TxnRequest> {
  const key = keyBytes(place.key);
  const { modRevision, createRevision } = place;
  const isUntouched = { key, target: CompareTarget.MOD, result: CompareResult.EQUAL, modRevision };
  const isFirst = {
    ...rangeFields(range),
    target: CompareTarget.CREATE,
    result: CompareResult.GREATER,
    createRevision: createRevision - 1,
  };
  const remove = { requestDeleteRange: { key } };
  const removeUnlessFirst = { requestTxn: { compare: [isFirst], failure: [remove] } };
  return { compare: [isUntouched], success: [isCreator ? remove : removeUnlessFirst] };
}

/** A call that cannot be cancelled, and whose writes do not time out. */
function errandOf(caller: Caller): Call {
  const nothing = (): undefined => {};
  return {
    metadata: nothing,
    commonName: nothing,
    onCancel: nothing,
    writeTimeoutMs: Infinity,
    caller,
  };
}

/** There is nobody left to tell. If a key stays, it goes with its lease. */
function ignoreRefusal(error: unknown): void {
  if (!(error instanceof EtcdError)) throw error;
}
