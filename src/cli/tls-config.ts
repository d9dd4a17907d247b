import type { TlsOptions } from "../transport/tls/options.ts";
import type { ServerValues } from "./server-flags.ts";

/** For the client and metrics ports. */
export function clientTls(values: ServerValues): TlsOptions {
  return {
    ...protocol(values),
    certFile: values["cert-file"] || undefined,
    keyFile: values["key-file"] || undefined,
    trustedCaFile: values["trusted-ca-file"] || undefined,
    clientCertAuth: values["client-cert-auth"],
    crlFile: values["client-crl-file"] || undefined,
    allowedHostnames: values["client-cert-allowed-hostname"],
  };
}

export function peerTls(values: ServerValues): TlsOptions {
  return {
    ...protocol(values),
    certFile: values["peer-cert-file"] || undefined,
    keyFile: values["peer-key-file"] || undefined,
    clientCertFile: values["peer-client-cert-file"] || undefined,
    clientKeyFile: values["peer-client-key-file"] || undefined,
    trustedCaFile: values["peer-trusted-ca-file"] || undefined,
    clientCertAuth: values["peer-client-cert-auth"],
    crlFile: values["peer-crl-file"] || undefined,
    allowedCommonNames: values["peer-cert-allowed-cn"],
    allowedHostnames: values["peer-cert-allowed-hostname"],
    checkClientAddress: !values["peer-skip-client-san-verification"],
  };
}

function protocol(values: ServerValues): TlsOptions {
  return {
    cipherSuites: values["cipher-suites"],
    minVersion: values["tls-min-version"],
    maxVersion: values["tls-max-version"] || undefined,
  };
}
