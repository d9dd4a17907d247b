// What every call passes before its handler: a learner serves little, and a client that sends
// `hasleader: true` would rather try another member than wait on one that is cut off.
import { etcdError } from "../wire/errors.ts";
import type { MethodName } from "../wire/schema.ts";
import type { ApiContext } from "./context.ts";
import type { Call, Handler, Responses, StreamHandler, UnaryHandler } from "./service.ts";

/** Ranges are let through here, and then refused unless they are serializable. */
const SERVED_BY_LEARNERS = new Set<MethodName>(["Range", "RangeStream", "Status", "Snapshot"]);
/** A failover is over well within this, so even a call that needs a leader rides through it. */
const FAILOVER_GRACE_MS = 250;
const LEADERLESS_ELECTIONS = 3;
const CHECK_MS = 50;

export class Admission {
  readonly #context: ApiContext;
  /** The streams that need a leader. */
  readonly #streams = new Set<Responses>();
  #isChecking = false;

  constructor(context: ApiContext) {
    this.#context = context;
  }

  guard(name: MethodName, handler: Handler): Handler {
    const checkRole = (): void => {
      if (this.#context.member.isLearner && !SERVED_BY_LEARNERS.has(name)) {
        throw etcdError("notSupportedForLearner");
      }
    };
    return handler.kind === "unary"
      ? this.#guardUnary(handler, checkRole)
      : this.#guardStream(handler, checkRole);
  }

  #guardUnary({ answer }: UnaryHandler, checkRole: () => void): UnaryHandler {
    return {
      kind: "unary",
      answer: (request, call) => {
        checkRole();
        if (this.#hasLeader || !needsLeader(call)) return answer(request, call);
        return this.#awaitLeader().then(() => answer(request, call));
      },
    };
  }

  #guardStream({ open }: StreamHandler, checkRole: () => void): StreamHandler {
    return {
      kind: "stream",
      open: (responses, call) => {
        checkRole();
        if (!needsLeader(call)) return open(responses, call);
        if (this.#leaderlessMs > FAILOVER_GRACE_MS) throw etcdError("noLeader");
        const conversation = open(responses, call);
        this.#streams.add(responses);
        if (!this.#isChecking) this.#checkStreams();
        return {
          onRequest: (request) => conversation.onRequest(request),
          onRequestsEnd: () => conversation.onRequestsEnd(),
          onDrain: () => conversation.onDrain(),
          onClose: () => {
            this.#streams.delete(responses);
            conversation.onClose();
          },
        };
      },
    };
  }

  async #awaitLeader(): Promise<void> {
    const isDecided = (): boolean => this.#hasLeader || this.#leaderlessMs > FAILOVER_GRACE_MS;
    await this.#context.member.until(isDecided);
    if (!this.#hasLeader) throw etcdError("noLeader");
  }

  readonly #checkStreams = (): void => {
    const { member, clock } = this.#context;
    const patienceMs = LEADERLESS_ELECTIONS * member.replica.options.electionMs;
    if (this.#leaderlessMs > patienceMs) {
      for (const responses of this.#streams) responses.end(etcdError("noLeader"));
    }
    this.#isChecking = this.#streams.size > 0;
    if (this.#isChecking) clock.after(CHECK_MS, this.#checkStreams);
  };

  get #hasLeader(): boolean {
    return this.#context.member.replica.raft.leader !== undefined;
  }

  get #leaderlessMs(): number {
    const { member, clock } = this.#context;
    return clock.now() - (member.replica.leaderlessSinceMs ?? Infinity);
  }
}

export const needsLeader = (call: Call): boolean => call.metadata("hasleader") === "true";
