// The way to a cluster: it keeps to one member while that works, and decides what is tried again.
//
// A request goes only over a connection that is up. So a failure to connect never leaves doubt,
// and a failure after that always does, unless the member says that it turned the request away.
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import type { ConnectionOptions } from "node:tls";
import { methods } from "../wire/schema.ts";
import type { MethodName } from "../wire/schema.ts";
import { parseEndpoints } from "./endpoints.ts";
import { ClosedError, UnavailableError, UnknownOutcomeError } from "./errors.ts";
import { isMishap, isStaleToken, mayPass, wasTurnedAway } from "./errors.ts";
import { Limit } from "./limit.ts";
import { Link } from "./link.ts";
import type { CallHeaders, LinkOptions } from "./link.ts";
import { Login, fixedIdentity } from "./login.ts";
import type { Credentials, Identity } from "./login.ts";
import { UNHURRIED, natureOf } from "./nature.ts";

export interface ClientOptions {
  /** URLs or `host:port`, tried in order. A string may list several, with commas. */
  readonly endpoints: string | readonly string[];
  /** As for `tls.connect`: usually `ca`, and maybe `cert` and `key`. */
  readonly tls?: ConnectionOptions | undefined;
  readonly auth?: Credentials | undefined;
  /** For each call, with its retries. The default is 15 seconds. */
  readonly timeoutMs?: number | undefined;
  /** A member that sends nothing for this long, though asked to, is left. The default is 5 seconds. */
  readonly silenceMs?: number | undefined;
}

export interface CallOptions {
  readonly signal?: AbortSignal | undefined;
  readonly timeoutMs?: number | undefined;
}

export interface SendOptions extends CallOptions {
  readonly identity?: Identity;
  /** In place of `signal` and `timeoutMs`. Making a signal costs as much as a third of a call. */
  readonly ownLimit?: Limit;
  /** No try begins later than this after the first failure. One that has begun runs on. */
  readonly retryMs?: number;
  /** The caller knows that doing this write twice does no harm. */
  readonly isRepeatable?: boolean;
  /** Runs just before each try. */
  readonly onSend?: (link: Link) => void;
}

/** One try at a call. */
type Attempt<T> = (link: Link, headers: CallHeaders, limit: Limit) => Promise<T>;

/** How long an endpoint has to itself before the next one is dialled as well. */
const HEAD_START_MS = 500;
const LONGEST_PAUSE_MS = 500;
const NOBODY = fixedIdentity(undefined);

export class Connection {
  readonly identity: Identity;

  readonly #urls: readonly URL[];
  readonly #linkOptions: LinkOptions;
  readonly #timeoutMs: number;
  readonly #closing = new AbortController();
  readonly #links = new Set<Link>();
  #current: Link | undefined;
  #dialling: Promise<Link> | undefined;
  /** The position of the endpoint to dial first. */
  #preferred = 0;

  constructor({ endpoints, tls, auth, timeoutMs = 15_000, silenceMs = 5000 }: ClientOptions) {
    if (!(timeoutMs > 0)) throw new RangeError("timeoutMs must be above 0");
    if (!(silenceMs > 0 && silenceMs < 2 ** 31)) {
      throw new RangeError("silenceMs must be above 0 and below 2^31");
    }
    this.#urls = parseEndpoints(endpoints, tls !== undefined);
    // A bad key or certificate throws here, and not at every dial.
    const secure = tls && { ...tls, secureContext: tls.secureContext ?? createSecureContext(tls) };
    this.#linkOptions = { tls: secure, silenceMs };
    this.#timeoutMs = timeoutMs;
    this.identity = auth
      ? new Login(auth, (request) => this.send("Authenticate", request, { identity: NOBODY }))
      : NOBODY;
    setMaxListeners(0, this.closed);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** Sends an encoded request for its one response. */
  send(name: MethodName, request: Buffer, options: SendOptions = {}): Promise<Buffer> {
    return this.persist(name, request, options, (link, headers, limit) =>
      link.call(methods[name].path, headers, request, limit),
    );
  }

  /** Runs `attempt` until it succeeds, for as long as the request can safely be sent again. */
  async persist<T>(
    name: MethodName,
    request: Buffer,
    options: SendOptions,
    attempt: Attempt<T>,
  ): Promise<T> {
    const { identity = this.identity, retryMs = Infinity } = options;
    const { isRepeatable, needsLeader } = natureOf(name, request);
    const timeoutMs = options.timeoutMs ?? (UNHURRIED.has(name) ? Infinity : this.#timeoutMs);
    const limit = options.ownLimit ?? new Limit(timeoutMs, options.signal);
    let lastTryAt: number | undefined;
    let obstacle: unknown;
    try {
      for (let failures = 0; ; failures++) {
        let token: string | undefined;
        let link: Link | undefined;
        try {
          if (failures > 0) await limit.wait(this.pause(failures));
          const login = identity.token();
          token = login instanceof Promise ? await limit.wait(login) : login;
          const ready = this.#current?.isReady ? this.#current : await limit.wait(this.link());
          if (limit.stop) throw limit.stop.reason;
          options.onSend?.(ready);
          return await attempt((link = ready), { token, needsLeader }, limit);
        } catch (error) {
          const { stop } = limit;
          const isInDoubt = isMishap(error) && !wasTurnedAway(error);
          if (link && (stop ? stop.isTimeout : mayPass(error))) this.leave(link);
          if (link && isInDoubt && !isRepeatable && options.isRepeatable !== true) {
            throw new UnknownOutcomeError(stop ? stop.reason : error);
          }
          if (stop) throw stop.isTimeout ? (obstacle ?? stop.reason) : stop.reason;
          this.closed.throwIfAborted();
          const hasNewToken = isStaleToken(error) && link !== undefined && identity.discard(token);
          lastTryAt ??= performance.now() + retryMs;
          if (!(mayPass(error) || hasNewToken) || performance.now() > lastTryAt) throw error;
          obstacle = error;
        }
      }
    } finally {
      limit.release();
    }
  }

  /** A connection that is up. It rejects if no endpoint can be reached just now. */
  async link(): Promise<Link> {
    this.closed.throwIfAborted();
    if (this.#current?.isReady) return this.#current;
    return (this.#dialling ??= this.#dial().finally(() => (this.#dialling = undefined)));
  }

  /** The member has failed us, so later calls try the others first. */
  leave(link: Link): void {
    if (link !== this.#current || (this.#urls.length === 1 && link.isReady)) return;
    this.#preferred = this.#urls.indexOf(link.url) + 1;
    this.#current = undefined;
    link.retire();
  }

  /** The wait before another try. It grows, with jitter, and ends early if the client closes. */
  async pause(failures: number): Promise<void> {
    const delayMs = Math.min(LONGEST_PAUSE_MS, 2 * 3 ** failures) * (0.5 + Math.random() / 2);
    await sleep(delayMs, undefined, { signal: this.closed }).catch(() => {});
  }

  close(): void {
    this.#closing.abort(new ClosedError());
    for (const link of this.#links) link.cut(new ClosedError());
  }

  async #dial(): Promise<Link> {
    this.#current?.retire();
    this.#current = undefined;
    const urls = [...this.#urls.slice(this.#preferred), ...this.#urls.slice(0, this.#preferred)];
    const dialled: Link[] = [];
    const first = (): Promise<Link> => Promise.any(dialled.map((it) => it.ready.then(() => it)));
    try {
      for (const url of urls) {
        const link: Link = new Link(url, this.#linkOptions, () => this.#links.delete(link));
        this.#links.add(link);
        dialled.push(link);
        const headStart = sleep(HEAD_START_MS, undefined, { ref: false });
        if ((await Promise.race([first().catch(() => {}), headStart])) || this.closed.aborted)
          break;
      }
      this.#current = await first();
      this.#preferred = this.#urls.indexOf(this.#current.url);
      return this.#current;
    } catch (error) {
      if (!(error instanceof AggregateError)) throw error;
      throw new UnavailableError(error.errors.map(({ message }: Error) => message).join("; "));
    } finally {
      for (const link of dialled) if (link !== this.#current) link.cut(new ClosedError());
    }
  }
}
