// Codecs for every message in proto/, and the one table of methods. Reads, writes and events are
// too frequent for these general codecs: see operations.ts and protobuf.ts.
import { fromJSON } from "@grpc/proto-loader";
import type { MessageTypeDefinition, PackageDefinition } from "@grpc/proto-loader";
import type { INamespace, IService } from "protobufjs";
import { invariant } from "../base/invariant.ts";
import { malformed } from "./errors.ts";
import type { Messages, Methods } from "./messages.ts";
import { packages } from "./packages.ts";

export type MessageName = keyof Messages;
export type MethodName = keyof Methods;

/** A message to encode: any field may be left out, and a 64-bit one may be a number. */
export type Draft<T> = T extends bigint
  ? bigint | number
  : T extends Buffer
    ? Buffer
    : T extends (infer Item)[]
      ? readonly Draft<Item>[]
      : T extends object
        ? { readonly [Field in keyof T]?: Draft<T[Field]> }
        : T;

export interface Codec<T> {
  readonly encode: (message: Draft<T>) => Buffer;
  /** Bytes fields are views of the input. Malformed input throws an `EtcdError`. */
  readonly decode: (bytes: Buffer) => T;
}

export interface Method<Name extends MethodName = MethodName> {
  readonly name: Name;
  /** Such as `etcdserverpb.KV`. */
  readonly service: string;
  readonly path: string;
  readonly requestStream: boolean;
  readonly responseStream: boolean;
  readonly request: Codec<Methods[Name]["request"]>;
  readonly response: Codec<Methods[Name]["response"]>;
}

type LoadedMessage = MessageTypeDefinition<object, object>;

const nested = packages as Record<string, INamespace>;
let loaded: PackageDefinition | undefined;

/** The loader would be a fifth of a member's start, so it runs when a codec is first used. */
function load(fullName: string): LoadedMessage {
  loaded ??= fromJSON({ nested }, { longs: BigInt, defaults: true });
  return loaded[fullName] as LoadedMessage;
}

function codecFor(fullName: string): Codec<object> {
  let type: LoadedMessage | undefined;
  return {
    encode: (message) => (type ??= load(fullName)).serialize(message),
    decode(bytes) {
      type ??= load(fullName);
      try {
        return type.deserialize(bytes);
      } catch (error) {
        throw malformed(error);
      }
    },
  };
}

const codecsByName: Record<string, Codec<object>> = {};
const services = new Map<string, IService>();
for (const [scope, { nested: definitions = {} }] of Object.entries(nested)) {
  for (const [name, definition] of Object.entries(definitions)) {
    if ("fields" in definition) codecsByName[name] = codecFor(`${scope}.${name}`);
    else if ("methods" in definition) services.set(`${scope}.${name}`, definition);
  }
}

const methodsByName: Record<string, unknown> = {};
for (const [service, definition] of services) {
  for (const [name, method] of Object.entries(definition.methods)) {
    invariant(!(name in methodsByName), "method names are unique across services");
    methodsByName[name] = {
      name,
      service,
      path: `/${service}/${name}`,
      requestStream: method.requestStream === true,
      responseStream: method.responseStream === true,
      request: codecsByName[method.requestType],
      response: codecsByName[method.responseType],
    };
  }
}

// messages.ts and packages.ts are generated from the same files.
export const codecs = codecsByName as unknown as {
  readonly [Name in MessageName]: Codec<Messages[Name]>;
};
export const methods = methodsByName as { readonly [Name in MethodName]: Method<Name> };
