// Every handler stands behind this gate, whichever transport the call came by. It refuses what
// the caller may not do, and tells the handler who the caller is.
//
// A permission may be gone by the time that a request takes effect, so each is checked once more:
//
//   a write                at apply, on every member (member/commands.ts)
//   a read of keys         on the state that it reads (api/kv.ts)
//   a read of leases       likewise (api/lease.ts)
//   any other read         as its answer leaves, and each message of a stream likewise (here)
//   a watch                whenever users or roles change (api/watch.ts)
//   a lock or a campaign   when its turn comes (api/concurrency/contest.ts)
//   a change of members    never, as the leader acts on it at once; so it catches up first (here)
import type { Caller } from "../../auth/caller.ts";
import { authorize, objection } from "../../auth/permission.ts";
import { rules } from "../../auth/rules.ts";
import type { Member } from "../../member/member.ts";
import { EtcdError, etcdError, withoutCode } from "../../wire/errors.ts";
import { NO_BYTES } from "../../wire/protobuf.ts";
import { methods } from "../../wire/schema.ts";
import type { MethodName } from "../../wire/schema.ts";
import { unary } from "../service.ts";
import type { Call, Conversation, Handler, Responses } from "../service.ts";
import type { StreamHandler, UnaryHandler } from "../service.ts";
import { WaitingRequests } from "../waiting.ts";
import type { Judge, Verdict } from "./judge.ts";

const OTHER_READS = new Set<MethodName>([
  "MemberList",
  "Alarm",
  "Hash",
  "HashKV",
  "UserGet",
  "UserList",
  "RoleGet",
  "RoleList",
]);
const MEMBER_CHANGES = new Set<MethodName>([
  "MemberAdd",
  "MemberRemove",
  "MemberUpdate",
  "MemberPromote",
]);
/** These show an operator why a member is not ready, so they cannot wait until it is. */
const ANSWERED_EARLY = new Set<MethodName>(["Status", "MemberList"]);

export class Gate {
  readonly member: Member;
  readonly judge: Judge;
  /** Of the streams' requests that wait for a verdict. */
  waitingBytes = 0;

  constructor(member: Member, judge: Judge) {
    this.member = member;
    this.judge = judge;
  }

  guard(name: MethodName, handler: Handler): Handler {
    if (rules[name] === "anyone") return handler;
    if (handler.kind === "unary") return this.#guardUnary(name, handler);
    return {
      kind: "stream",
      open: (responses, call) => new GuardedStream(this, name, handler, responses, call),
    };
  }

  #guardUnary(name: MethodName, handler: UnaryHandler): UnaryHandler {
    const { answer } = OTHER_READS.has(name) ? this.#checkedAfter(name, handler) : handler;
    const mustCatchUp = MEMBER_CHANGES.has(name);
    const answerLater = async (request: Buffer, call: Call): Promise<Buffer> => {
      const { member, judge } = this;
      if (name === "Status" && member.replica.applier.state === undefined) {
        return answer(request, call);
      }
      if (!ANSWERED_EARLY.has(name)) await member.until(() => judge.isReady);
      if (mustCatchUp) await member.look("linearizable", () => {});
      const verdict = await judge.deliberate(name, request, call);
      if (verdict instanceof EtcdError) throw refusal(name, verdict);
      return answer(request, new KnownCall(call, verdict));
    };
    return unary((request, call) => {
      const caller = mustCatchUp ? undefined : this.judge.admitAtOnce(name, request, call);
      if (caller === undefined) return answerLater(request, call);
      return answer(request, caller === "nobody" ? call : new KnownCall(call, caller));
    });
  }

  #checkedAfter(name: MethodName, { answer }: UnaryHandler): UnaryHandler {
    return unary(async (request, call) => {
      const response = await answer(request, call);
      await this.member.look("serializable", (state) =>
        authorize(state, call.caller ?? "nobody", rules[name], request),
      );
      return response;
    });
  }
}

function refusal(name: MethodName, error: EtcdError): EtcdError {
  const keepsCode = methods[name].service.startsWith("etcdserverpb.");
  return keepsCode ? error : withoutCode(error);
}

class KnownCall implements Call {
  caller: Caller;
  refusal: EtcdError | undefined;
  readonly #call: Call;

  constructor(call: Call, caller: Caller) {
    this.#call = call;
    this.caller = caller;
  }

  metadata(name: string): string | undefined {
    return this.#call.metadata(name);
  }

  commonName(): string | undefined {
    return this.#call.commonName();
  }

  onCancel(listener: () => void): void {
    this.#call.onCancel(listener);
  }

  reserve(bytes: number): boolean {
    return this.#call.reserve?.(bytes) ?? true;
  }
}

/** Passes a stream's requests on in order, each once it has its verdict. */
class GuardedStream implements Conversation {
  readonly #gate: Gate;
  readonly #name: MethodName;
  readonly #responses: Responses;
  readonly #call: KnownCall;
  readonly #inner: Conversation;
  readonly #waiting: WaitingRequests;
  #latestRequest: Buffer = NO_BYTES;
  #queue: Promise<void> = Promise.resolve();
  #isClosed = false;

  constructor(
    gate: Gate,
    name: MethodName,
    handler: StreamHandler,
    responses: Responses,
    call: Call,
  ) {
    this.#gate = gate;
    this.#waiting = new WaitingRequests(gate);
    this.#name = name;
    this.#responses = responses;
    this.#call = new KnownCall(call, "nobody");
    const checked: Responses = {
      send: (message) => this.#sendIfAllowed(message),
      end: (error) => responses.end(error),
    };
    this.#inner = handler.open(methods[name].requestStream ? responses : checked, this.#call);
  }

  onRequest(request: Buffer): void {
    const { member, judge } = this.#gate;
    const isFirstInLine = this.#waiting.isEmpty;
    const caller = isFirstInLine ? judge.admitAtOnce(this.#name, request, this.#call) : undefined;
    if (caller !== undefined) return this.#pass(request, caller);
    this.#enqueue(request.length, async () => {
      await member.until(() => judge.isReady || this.#isClosed, Infinity);
      if (!this.#isClosed)
        this.#pass(request, await judge.deliberate(this.#name, request, this.#call));
    });
  }

  onRequestsEnd(): void {
    if (this.#waiting.isEmpty) this.#inner.onRequestsEnd();
    else this.#enqueue(0, () => this.#inner.onRequestsEnd());
  }

  onDrain(): void {
    this.#inner.onDrain();
  }

  onClose(): void {
    this.#isClosed = true;
    this.#inner.onClose();
  }

  #pass(request: Buffer, verdict: Verdict): void {
    if (this.#isClosed) return;
    const isRefused = verdict instanceof EtcdError;
    // A watch stream outlives a refusal: its handler turns down that one watch.
    if (isRefused && this.#name !== "Watch") throw refusal(this.#name, verdict);
    if (!isRefused) this.#call.caller = verdict;
    this.#latestRequest = request;
    this.#call.refusal = isRefused ? verdict : undefined;
    this.#inner.onRequest(request);
    this.#call.refusal = undefined;
  }

  #enqueue(bytes: number, step: () => Promise<void> | void): void {
    this.#waiting.add(bytes);
    this.#queue = this.#queue.then(async () => {
      try {
        if (!this.#isClosed) await step();
      } catch (error) {
        if (!(error instanceof EtcdError)) throw error;
        this.#end(error);
      }
      this.#waiting.remove(bytes);
    });
  }

  #sendIfAllowed(message: Buffer): boolean {
    const { state } = this.#gate.member.replica.applier;
    const error =
      state === undefined
        ? etcdError("timeout")
        : objection(state, this.#call.caller, rules[this.#name], this.#latestRequest);
    if (error === undefined) return this.#responses.send(message);
    this.#end(refusal(this.#name, error));
    return false;
  }

  #end(error: EtcdError): void {
    this.#isClosed = true;
    this.#responses.end(error);
  }
}
