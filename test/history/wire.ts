// Turns a history's requests into etcd's messages, and the responses back.
import { CompareTarget, type KeyValue, type ResponseOp } from "../../src/wire/messages.ts";
import type { ResponseHeader } from "../../src/wire/messages.ts";
import { codecs, type MethodName, methods } from "../../src/wire/schema.ts";
import type { Pair, Reply, Request, Span, Step } from "./history.ts";

export interface Exchange {
  readonly method: MethodName;
  readonly bytes: Buffer;
  readonly read: (response: Buffer) => Reply;
}

export function exchangeFor(request: Request): Exchange {
  switch (request.kind) {
    case "get":
      return exchange("Range", toRange(request), (responseRange) => found({ responseRange }));
    case "put":
      return exchange("Put", toPut(request), (responsePut) => found({ responsePut }));
    case "delete":
      return exchange("DeleteRange", toDelete(request), (it) => found({ responseDeleteRange: it }));
    case "txn": {
      const { key, mod } = request.guard;
      const compare = [{ key: Buffer.from(key), target: CompareTarget.MOD, modRevision: mod }];
      const [success, failure] = [request.success.map(toOp), request.failure.map(toOp)];
      return exchange("Txn", { compare, success, failure }, ({ succeeded, responses }) => ({
        succeeded,
        ...found(...responses),
      }));
    }
    case "compact":
      return exchange("Compact", request);
    case "hash":
      return exchange("HashKV", request, ({ hash, compactRevision }) => ({
        hash,
        compactRevision: Number(compactRevision),
      }));
    case "grant":
      return exchange("LeaseGrant", { ID: request.lease, TTL: request.ttl }, ttlOf);
    case "renew":
      return exchange("LeaseKeepAlive", { ID: request.lease }, ttlOf);
    case "timeToLive":
      return exchange("LeaseTimeToLive", { ID: request.lease }, ttlOf);
    case "revoke":
      return exchange("LeaseRevoke", { ID: request.lease });
    case "lock":
      return exchange("Lock", { name: Buffer.from(request.name), lease: request.lease });
    case "unlock":
      return exchange("Unlock", { key: Buffer.from(request.key) });
  }
}

type Codecs<Name extends MethodName> = (typeof methods)[Name];

function exchange<Name extends MethodName>(
  method: Name,
  request: Parameters<Codecs<Name>["request"]["encode"]>[0],
  details?: (response: ReturnType<Codecs<Name>["response"]["decode"]>) => Partial<Reply>,
): Exchange {
  const read = (bytes: Buffer) => {
    const response = methods[method].response.decode(bytes);
    const { header } = response as { header: ResponseHeader };
    return { revision: Number(header.revision), ...details?.(response as never) };
  };
  return { method, bytes: methods[method].request.encode(request), read };
}

export const toSpan = ({ key, end = "" }: Span) => ({
  key: Buffer.from(key),
  rangeEnd: Buffer.from(end),
});

const toRange = (get: Step & { kind: "get" }) => ({ ...get, ...toSpan(get) });
const toDelete = (span: Span) => ({ ...toSpan(span), prevKv: true });
const toPut = ({ key, value, lease }: Step & { kind: "put" }) => ({
  key: Buffer.from(key),
  value: Buffer.from(value),
  lease,
  prevKv: true,
});

function toOp(step: Step): Parameters<typeof codecs.RequestOp.encode>[0] {
  if (step.kind === "put") return { requestPut: toPut(step) };
  if (step.kind === "get") return { requestRange: toRange(step) };
  return { requestDeleteRange: toDelete(step) };
}

const ttlOf = ({ TTL }: { TTL: bigint }) => ({ ttl: Number(TTL) });

function found(...responses: ResponseOp[]) {
  const pairsOf = ({ responseRange, responsePut, responseDeleteRange }: ResponseOp) =>
    responseRange?.kvs ??
    responseDeleteRange?.prevKvs ??
    (responsePut?.prevKv ? [responsePut.prevKv] : []);
  return { found: responses.map((response) => pairsOf(response).map(toPair)) };
}

export function toPair(kv: KeyValue): Pair {
  return {
    key: kv.key.toString(),
    value: kv.value.toString(),
    create: Number(kv.createRevision),
    mod: Number(kv.modRevision),
    version: Number(kv.version),
    lease: Number(kv.lease),
  };
}
