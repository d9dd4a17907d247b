import type { RosterChange } from "../membership/changes.ts";
import type { Raft } from "../raft/raft.ts";
import type { Configuration } from "../raft/types.ts";
import { EtcdError } from "../wire/errors.ts";
import type { Propose, Refuse } from "./peer-messages.ts";

export interface IntakePolicy {
  /** The leader itself is too far behind to take more. */
  isSwamped(): boolean;
  /** The configuration after a change, or undefined if it is too early to judge. It may refuse. */
  reconfigure(change: RosterChange): Configuration | undefined;
}

interface Verdict {
  readonly sequence: number;
  readonly refusal: Refuse | undefined;
}

/** The leader's half of exactly-once: it judges each batch once, in its term and in rising order. */
export class Intake {
  readonly #raft: Raft;
  readonly #policy: IntakePolicy;
  // Memory is enough, because a leader that restarts never leads the same term again.
  readonly #lastBySession = new Map<bigint, Verdict>();
  #term = 0;

  constructor(raft: Raft, policy: IntakePolicy) {
    this.#raft = raft;
    this.#policy = policy;
  }

  /** Returns the reply, if there is one. The origin learns of success from the log. */
  receive(propose: Propose): Refuse | undefined {
    const { term, session, sequence } = propose;
    if (!this.#raft.isLeader || term !== this.#raft.term) return undefined;
    if (term !== this.#term) this.#lastBySession.clear();
    this.#term = term;
    const last = this.#lastBySession.get(session);
    if (last !== undefined && sequence <= last.sequence) {
      return sequence === last.sequence ? last.refusal : undefined;
    }
    const refusal = this.#append(propose);
    this.#lastBySession.set(session, { sequence, refusal });
    return refusal;
  }

  #append({ session, sequence, data, change }: Propose): Refuse | undefined {
    const refuse = (error?: EtcdError): Refuse => ({ kind: "refuse", session, sequence, error });
    try {
      const configuration = change && this.#policy.reconfigure(change);
      if (this.#policy.isSwamped() || (change && !configuration)) return refuse();
      return this.#raft.propose(data, configuration) === "appended" ? undefined : refuse();
    } catch (error) {
      if (error instanceof EtcdError) return refuse(error);
      throw error;
    }
  }
}
