// etcd's messages as @bufbuild/protobuf describes them, made from proto/ without a build step.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { create, createFileRegistry } from "@bufbuild/protobuf";
import type { DescMessage, MessageInitShape } from "@bufbuild/protobuf";
import {
  FieldDescriptorProto_Label as Label,
  FieldDescriptorProto_Type as FieldType,
  FileDescriptorSetSchema,
} from "@bufbuild/protobuf/wkt";
import type { DescriptorProtoSchema, FieldDescriptorProtoSchema } from "@bufbuild/protobuf/wkt";
import protobuf from "protobufjs";
import { invariant } from "../../base/invariant.ts";
import { packageRoot } from "../../base/package-root.ts";
import type { Method } from "../../wire/schema.ts";

const folder = join(packageRoot, "proto");
const files = readdirSync(folder).filter((file) => file.endsWith(".proto"));
const root = new protobuf.Root().loadSync(
  files.map((file) => join(folder, file)),
  { keepCase: true },
);
root.resolveAll();

// A package passes for a message with no fields, so that one file can hold them all.
function describeMessage(
  scope: protobuf.NamespaceBase,
): MessageInitShape<typeof DescriptorProtoSchema> {
  const type = scope instanceof protobuf.Type ? scope : undefined;
  const oneofs = type?.oneofsArray ?? [];
  return {
    name: scope.name,
    field: type?.fieldsArray.map((field) => describeField(field, oneofs)) ?? [],
    oneofDecl: oneofs.map(({ name }) => ({ name })),
    nestedType: scope.nestedArray
      .filter((nested) => nested instanceof protobuf.Namespace)
      .map(describeMessage),
    enumType: scope.nestedArray
      .filter((nested) => nested instanceof protobuf.Enum)
      .map(({ name, values }) => ({
        name,
        value: Object.entries(values).map(([name, number]) => ({ name, number })),
      })),
  };
}

function describeField(
  field: protobuf.Field,
  oneofs: readonly protobuf.OneOf[],
): MessageInitShape<typeof FieldDescriptorProtoSchema> {
  const { resolvedType } = field;
  const named = resolvedType instanceof protobuf.Enum ? "enum" : "message";
  const type = (resolvedType === null ? field.type : named).toUpperCase();
  return {
    name: field.name,
    jsonName: protobuf.util.camelCase(field.name),
    number: field.id,
    label: field.repeated ? Label.REPEATED : Label.OPTIONAL,
    type: FieldType[type as keyof typeof FieldType],
    typeName: resolvedType?.fullName,
    oneofIndex: field.partOf ? oneofs.indexOf(field.partOf) : undefined,
  };
}

const file = { name: "etcd", syntax: "proto3", messageType: describeMessage(root).nestedType };
const registry = createFileRegistry(create(FileDescriptorSetSchema, { file: [file] }));

function descriptorOf(type: protobuf.Type | null | undefined): DescMessage {
  const descriptor = registry.getMessage(type?.fullName.slice(1) ?? "");
  invariant(descriptor !== undefined, "every method's messages are in proto/");
  return descriptor;
}

export interface Descriptors {
  readonly request: DescMessage;
  readonly response: DescMessage;
}

export function descriptorsOf({ service, name }: Pick<Method, "service" | "name">): Descriptors {
  const method = root.lookupService(service).methods[name];
  return {
    request: descriptorOf(method?.resolvedRequestType),
    response: descriptorOf(method?.resolvedResponseType),
  };
}
