import { invariant } from "../../base/invariant.ts";
import { EtcdError, withoutCode } from "../../wire/errors.ts";
import type { Methods } from "../../wire/messages.ts";
import { methods } from "../../wire/schema.ts";
import type { Draft, MethodName } from "../../wire/schema.ts";
import type { Call, Handlers } from "../service.ts";

export type LocalClient = <Name extends MethodName>(
  name: Name,
  request: Draft<Methods[Name]["request"]>,
  call: Call,
) => Promise<Methods[Name]["response"]>;

/** Calls this member's own handlers for a client, so that their permissions and limits apply. */
export function localClient(handlers: Handlers): LocalClient {
  return async (name, request, call) => {
    const handler = handlers[name];
    invariant(handler?.kind === "unary", "a local call is to a unary method");
    const method = methods[name];
    try {
      return method.response.decode(await handler.answer(method.request.encode(request), call));
    } catch (error) {
      throw error instanceof EtcdError ? withoutCode(error) : error;
    }
  };
}
