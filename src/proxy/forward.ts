// Every method but Watch: the bytes go to a member, with the client's token and no other identity.
import { needsLeader } from "../api/admission.ts";
import { unary } from "../api/service.ts";
import type { Call, Conversation, Handler, Responses } from "../api/service.ts";
import { MiB } from "../base/bytes.ts";
import type { Connection, SendOptions } from "../client/connection.ts";
import { UnavailableError, UnknownOutcomeError, isMishap } from "../client/errors.ts";
import { Limit } from "../client/limit.ts";
import { fixedIdentity } from "../client/login.ts";
import type { Stream } from "../client/stream.ts";
import { Code, EtcdError, etcdError } from "../wire/errors.ts";
import { NO_BYTES } from "../wire/protobuf.ts";
import type { Method } from "../wire/schema.ts";

/** Long enough for an election. After that the client hears that there is no leader. */
const RETRY_MS = 3000;
/** For the requests of one stream that the member has not taken. */
const MAX_UNSENT_BYTES = 4 * MiB;

export function tokenOf(call: Call): string | undefined {
  const token = call.metadata("token") ?? call.metadata("authorization");
  if (token === undefined || /^[ -~]*$/.test(token)) return token;
  // HTTP allows more in a header than gRPC does.
  throw etcdError("invalidAuthToken");
}

export function forward(connection: Connection, method: Method): Handler {
  if (method.responseStream) {
    return {
      kind: "stream",
      open: (responses, call) => new Pipe(connection, method, responses, call),
    };
  }
  return unary((request, call) =>
    connection.send(method.name, request, optionsFor(call)).catch((error: unknown) => {
      throw forClient(error);
    }),
  );
}

/** The client's own deadline ends the call, by cancelling it. */
function optionsFor(call: Call): SendOptions {
  const identity = fixedIdentity(tokenOf(call));
  const limit = new Limit(Infinity);
  call.onCancel(() => limit.end(etcdError("canceled")));
  return { identity, ownLimit: limit, retryMs: RETRY_MS };
}

function forClient(error: unknown): EtcdError {
  if (error instanceof UnknownOutcomeError) return forClient(error.cause);
  // Clients know this one to mean that the request had no effect.
  if (error instanceof UnavailableError) return etcdError("noLeader");
  if (!(error instanceof EtcdError)) throw error;
  // A broken connection has many codes. Clients reconnect on this one.
  const isBreak = error.code === Code.Internal && !error.message.startsWith("grpc:");
  return isBreak || error.code === Code.Canceled
    ? new EtcdError(Code.Unavailable, error.message)
    : error;
}

/** A streaming call. If its member is lost it ends, as a direct one would. */
class Pipe implements Conversation {
  readonly #opening: Promise<void>;
  #waitingBytes = 0;
  #stream: Stream | undefined;

  constructor(connection: Connection, { name, path }: Method, responses: Responses, call: Call) {
    const opening = connection.persist(name, NO_BYTES, optionsFor(call), async (link, headers) => {
      const stream: Stream = link.open(
        path,
        { ...headers, needsLeader: needsLeader(call) },
        {
          onMessage: (message) => responses.send(message) || stream.pause(),
          onEnd(error) {
            if (isMishap(error) && error?.code !== Code.Canceled) connection.leave(link);
            responses.end(error && forClient(error));
          },
        },
      );
      this.#stream = stream;
    });
    this.#opening = opening.catch((error: unknown) => responses.end(forClient(error)));
  }

  onRequest(request: Buffer): void {
    this.#waitingBytes += request.length;
    if (this.#waitingBytes + (this.#stream?.unsentBytes ?? 0) > MAX_UNSENT_BYTES) {
      throw etcdError("tooManyRequests");
    }
    this.#whenOpen((stream) => {
      this.#waitingBytes -= request.length;
      stream.write(request);
    });
  }

  onRequestsEnd(): void {
    this.#whenOpen((stream) => stream.end());
  }

  onDrain(): void {
    this.#stream?.resume();
  }

  onClose(): void {
    this.#whenOpen((stream) => stream.cancel());
  }

  #whenOpen(step: (stream: Stream) => void): void {
    void this.#opening.then(() => this.#stream && step(this.#stream));
  }
}
