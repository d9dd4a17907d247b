import type { ConnectionOptions } from "node:tls";
import type { Logger } from "../base/logger.ts";
import { TlsFiles } from "../transport/tls/files.ts";

interface Flags {
  readonly cacert: string;
  readonly cert: string;
  readonly key: string;
  readonly "insecure-skip-tls-verify": boolean;
}

/** How a command dials members, by etcdctl's flags. Undefined if none of them is set. */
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
