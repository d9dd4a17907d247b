// Turns a call's token or certificate into a caller, and asks auth/permission.ts about it.
//
// This member's state may lag. A yes on old state is safe, because whatever the request goes on to
// read or write is checked again (gate.ts). A no might be wrong, as for a token that another member
// issued a moment ago, so the member first catches up.
import QuickLRU from "quick-lru";
import type { Caller } from "../../auth/caller.ts";
import { objection } from "../../auth/permission.ts";
import { rules } from "../../auth/rules.ts";
import type { Member } from "../../member/member.ts";
import type { State } from "../../member/state.ts";
import { EtcdError, etcdError } from "../../wire/errors.ts";
import type { MethodName } from "../../wire/schema.ts";
import type { Call } from "../service.ts";
import type { Ticket, Tokens } from "./tokens.ts";

const REMEMBERED_TOKENS = 20_000;
const LONGEST_REMEMBERED_TOKEN = 2048;
const ON_KEYS = new Set<MethodName>(["Range", "RangeStream", "Put", "DeleteRange", "Txn", "Watch"]);

/** The caller, if it may go ahead. */
export type Verdict = Caller | EtcdError;

export class Judge {
  readonly #member: Member;
  readonly #tokens: Tokens;
  readonly #tickets = new QuickLRU<string, Ticket | "void">({ maxSize: REMEMBERED_TOKENS });
  #hasJoined = false;

  constructor(member: Member, tokens: Tokens) {
    this.#member = member;
    this.#tokens = tokens;
  }

  /**
   * A new member replays the log from a time when auth may have been off. It knows better once it
   * has applied the entry in which it announced itself.
   */
  get isReady(): boolean {
    const { state } = this.#member.replica.applier;
    if (state === undefined) return false;
    return (this.#hasJoined ||= state.directory.get(this.#member.id) !== undefined);
  }

  /** The caller, if it can be let through without any waiting. */
  admitAtOnce(name: MethodName, request: Buffer, call: Call): Caller | undefined {
    if (!this.isReady) return undefined;
    const token = tokenOf(call);
    const ticket = token === undefined ? "none" : this.#tickets.get(token);
    if (ticket === undefined) return undefined;
    const verdict = this.#decide(this.#member.replica.applier.state!, name, request, call, ticket);
    return verdict instanceof EtcdError ? undefined : verdict;
  }

  /** Rejects only if it cannot decide. */
  async deliberate(name: MethodName, request: Buffer, call: Call): Promise<Verdict> {
    const member = this.#member;
    const token = tokenOf(call);
    const decide = (ticket: Ticket | "void" | "none"): Promise<Verdict> =>
      member.look("serializable", (state) => this.#decide(state, name, request, call, ticket));

    const ticket = token === undefined ? "none" : await this.#verify(token);
    const verdict = await decide(ticket ?? "void");
    // With auth off any token passes, but an unknown one may mean that auth has just been enabled.
    const isDoubtful = ticket === undefined && member.replica.raft.leader !== undefined;
    if (!(verdict instanceof EtcdError || isDoubtful)) return verdict;

    await member.look("linearizable", () => {});
    if (token === undefined) return decide("none");
    return decide((await this.#verify(token)) ?? this.#remember(token, "void"));
  }

  async #verify(token: string): Promise<Ticket | "void" | undefined> {
    const known = this.#tickets.get(token);
    if (known !== undefined) return known;
    const ticket = await this.#tokens.verify(token);
    return ticket && this.#remember(token, ticket);
  }

  #remember(token: string, ticket: Ticket | "void"): Ticket | "void" {
    // A copy, because a text that was cut from a long header keeps all of that in memory.
    if (token.length <= LONGEST_REMEMBERED_TOKEN) this.#tickets.set(structuredClone(token), ticket);
    return ticket;
  }

  #decide(
    state: State,
    name: MethodName,
    request: Buffer,
    call: Call,
    ticket: Ticket | "void" | "none",
  ): Verdict {
    const { auth } = state;
    let caller: Caller = "nobody";
    if (ticket === "none") {
      const commonName = call.commonName();
      if (commonName) caller = { name: commonName, loginRevision: undefined };
    } else if (ticket !== "void" && ticket.use(auth)) {
      caller = ticket.login;
      const isOutdated = ticket.endsWithRevision && ticket.login.loginRevision < auth.revision;
      if (isOutdated && auth.isEnabled && ON_KEYS.has(name)) return etcdError("authRevisionOld");
    } else if (auth.isEnabled) {
      return etcdError("invalidAuthToken");
    }
    return objection(state, caller, rules[name], request) ?? caller;
  }
}

function tokenOf(call: Call): string | undefined {
  const token = call.metadata("token") || call.metadata("authorization");
  return token?.startsWith("Bearer ") === true ? token.slice("Bearer ".length) : token || undefined;
}
