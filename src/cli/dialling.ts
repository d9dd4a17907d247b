// How a command reaches members, by etcdctl's flags.
import type { ConnectionOptions } from "node:tls";
import type { Logger } from "../base/logger.ts";
import { messageOf } from "../base/message-of.ts";
import { OperatorError } from "../base/operator-error.ts";
import { parseEndpoints } from "../client/endpoints.ts";
import { TlsFiles } from "../transport/tls/files.ts";

interface Flags {
  readonly cacert: string;
  readonly cert: string;
  readonly key: string;
  readonly "insecure-skip-tls-verify": boolean;
}

/** Undefined if none of the flags is set. */
export function diallingTls(flags: Flags, logger: Logger): ConnectionOptions | undefined {
  const { cacert, cert, key, "insecure-skip-tls-verify": skipsCheck } = flags;
  if (!cacert && !cert && !key && !skipsCheck) return undefined;
  const files = {
    trustedCaFile: cacert || undefined,
    certFile: cert || undefined,
    keyFile: key || undefined,
  };
  const secureContext = new TlsFiles(files, logger).current().dialling;
  return { secureContext, rejectUnauthorized: !skipsCheck };
}

export function endpointsOf(list: string, hasTls: boolean): string[] {
  try {
    return parseEndpoints(list, hasTls).map((url) => url.origin);
  } catch (error) {
    throw new OperatorError(`--endpoints: ${messageOf(error)}`);
  }
}
