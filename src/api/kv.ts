import { authorize } from "../auth/permission.ts";
import { rules } from "../auth/rules.ts";
import type { Rule } from "../auth/rules.ts";
import type { Work } from "../base/work.ts";
import { CommandKind } from "../member/entries.ts";
import type { State } from "../member/state.ts";
import { encodeResult } from "../mvcc/results.ts";
import { read } from "../mvcc/txn.ts";
import { etcdError } from "../wire/errors.ts";
import {
  decodeDeleteRange,
  decodePut,
  decodeRange,
  decodeTxn,
  isPut,
  someOperation,
} from "../wire/operations.ts";
import type { Operation, Range } from "../wire/operations.ts";
import { codecs } from "../wire/schema.ts";
import { checkOperation } from "./checks.ts";
import type { ApiContext } from "./context.ts";
import { withinQuota } from "./quota.ts";
import { streamRange } from "./range-stream.ts";
import { checkTrusted, consistencyOf } from "./reading.ts";
import { streamed, unary } from "./service.ts";
import type { Call, Handlers, UnaryHandler } from "./service.ts";

export function kvHandlers(context: ApiContext): Handlers {
  const { member, maxRequestBytes, maxTxnOps } = context;

  function* answer(
    state: State,
    operation: Operation,
    rule: Rule,
    request: Buffer,
    call: Call,
  ): Work<Buffer> {
    const { store } = state;
    authorize(state, call.caller ?? "nobody", rule, request);
    checkTrusted(state);
    return yield* encodeResult(store, yield* read(store, operation), member.headers, call);
  }

  const query = (operation: Operation, rule: Rule, request: Buffer, call: Call): Promise<Buffer> =>
    member.read(consistencyOf(operation, member), (state) =>
      answer(state, operation, rule, request, call),
    );

  const serving = (kind: CommandKind, decode: (request: Buffer) => Operation): UnaryHandler =>
    unary((request, call) => {
      const operation = decode(request);
      checkOperation(operation, maxTxnOps);
      if (!someOperation(operation, isWrite)) return query(operation, rules.Txn, request, call);
      if (request.length > maxRequestBytes) throw etcdError("requestTooLarge");
      const write = (): Promise<Buffer> => member.propose(kind, request, call.caller, call);
      return someOperation(operation, isPut) ? withinQuota(member, request.length, write) : write();
    });

  const checkedRange = (request: Buffer): Range => {
    const range = decodeRange(request);
    checkOperation(range, maxTxnOps);
    return range;
  };

  return {
    Range: unary((request, call) => query(checkedRange(request), rules.Range, request, call)),
    RangeStream: streamed((request) => streamRange(checkedRange(request), context)),
    Put: serving(CommandKind.Put, decodePut),
    DeleteRange: serving(CommandKind.DeleteRange, decodeDeleteRange),
    Txn: serving(CommandKind.Txn, decodeTxn),
    Compact: unary((request, call) => compact(request, call, context)),
  };
}

const isWrite = ({ kind }: Operation): boolean => kind !== "range";

async function compact(request: Buffer, call: Call, { member }: ApiContext): Promise<Buffer> {
  const { revision, physical } = codecs.CompactionRequest.decode(request);
  const response = await member.propose(
    CommandKind.Compact,
    codecs.CompactionRequest.encode({ revision }),
    call.caller,
  );
  if (physical) await member.swept(Number(revision));
  return response;
}
