// Codecs for every message in proto/, and the one table of methods. Reads, writes and events are
// too frequent for these general codecs: see operations.ts and protobuf.ts.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { loadSync } from "@grpc/proto-loader";
import type { MessageTypeDefinition } from "@grpc/proto-loader";
import { invariant } from "../base/invariant.ts";
import { packageRoot } from "../base/package-root.ts";
import { malformed } from "./errors.ts";
import type { Messages, Methods } from "./messages.ts";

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

const protoFolder = join(packageRoot, "proto");
const definitions = loadSync(
  readdirSync(protoFolder).filter((file) => file.endsWith(".proto")),
  { includeDirs: [protoFolder], longs: BigInt, defaults: true },
);

function codecFor({ serialize, deserialize }: LoadedMessage): Codec<object> {
  return {
    encode: serialize,
    decode(bytes) {
      try {
        return deserialize(bytes);
      } catch (error) {
        throw malformed(error);
      }
    },
  };
}

const codecsByName: Record<string, Codec<object>> = {};
const methodsByName: Record<string, unknown> = {};
for (const [fullName, definition] of Object.entries(definitions)) {
  if ("serialize" in definition) {
    codecsByName[fullName.slice(fullName.indexOf(".") + 1)] = codecFor(definition as LoadedMessage);
  } else if (!("format" in definition)) {
    for (const [name, method] of Object.entries(definition)) {
      invariant(!(name in methodsByName), "method names are unique across services");
      const { path, requestStream, responseStream } = method;
      const request = codecFor(method.requestType);
      const response = codecFor(method.responseType);
      const service = fullName;
      methodsByName[name] = {
        name,
        service,
        path,
        requestStream,
        responseStream,
        request,
        response,
      };
    }
  }
}

// messages.ts is generated from the files that were just loaded.
export const codecs = codecsByName as unknown as {
  readonly [Name in MessageName]: Codec<Messages[Name]>;
};
export const methods = methodsByName as { readonly [Name in MethodName]: Method<Name> };
