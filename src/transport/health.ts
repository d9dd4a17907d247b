// gRPC's health service. As in etcd it says only that the process serves; /readyz says more.
import { join } from "node:path";
import protobuf from "protobufjs";
import { unary } from "../api/service.ts";
import type { StreamHandler } from "../api/service.ts";
import { packageRoot } from "../base/package-root.ts";
import { Code, EtcdError, malformed } from "../wire/errors.ts";

const root = protobuf.loadSync(join(packageRoot, "proto/transport/health.proto"));

function asksAboutServer(request: Buffer): boolean {
  try {
    const { service } = root.lookupType("HealthCheckRequest").decode(request).toJSON();
    return service === undefined || service === "";
  } catch (error) {
    throw malformed(error);
  }
}

function answer(status: "SERVING" | "SERVICE_UNKNOWN"): Buffer {
  const type = root.lookupType("HealthCheckResponse");
  return type.encode(type.fromObject({ status })).finish() as Buffer;
}

const check = unary((request) => {
  if (!asksAboutServer(request)) throw new EtcdError(Code.NotFound, "unknown service");
  return answer("SERVING");
});

const watch: StreamHandler = {
  kind: "stream",
  open: (responses) => ({
    onRequest(request) {
      responses.send(answer(asksAboutServer(request) ? "SERVING" : "SERVICE_UNKNOWN"));
    },
    onRequestsEnd: () => {},
    onDrain: () => {},
    onClose: () => {},
  }),
};

export const HEALTH_SERVICE = "grpc.health.v1.Health";
export const healthHandlers = { Check: check, Watch: watch };
