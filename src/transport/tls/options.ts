/** One family of etcd's TLS flags: those for clients, or the `--peer-` ones. */
export interface TlsOptions {
  readonly certFile?: string | undefined;
  readonly keyFile?: string | undefined;
  /** Shown when this end dials. The default is the pair above. */
  readonly clientCertFile?: string | undefined;
  readonly clientKeyFile?: string | undefined;
  /** As in etcd, this alone makes a listener demand certificates. */
  readonly trustedCaFile?: string | undefined;
  /** Also lets a certificate's common name stand for a user. */
  readonly clientCertAuth?: boolean | undefined;
  readonly crlFile?: string | undefined;
  readonly allowedCommonNames?: readonly string[] | undefined;
  readonly allowedHostnames?: readonly string[] | undefined;
  /** A certificate that lists hosts must list the one that it comes from. For peers. */
  readonly checkClientAddress?: boolean | undefined;
  /** By Go's names, such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256. */
  readonly cipherSuites?: readonly string[] | undefined;
  readonly minVersion?: TlsVersion | undefined;
  readonly maxVersion?: TlsVersion | undefined;
}

export type TlsVersion = "TLS1.2" | "TLS1.3";

/** Whether the operator asked that only certain certificates get in. */
export function restrictsCallers(options: TlsOptions = {}): boolean {
  const { clientCertAuth, crlFile, allowedCommonNames = [], allowedHostnames = [] } = options;
  const hasNames = allowedCommonNames.length + allowedHostnames.length > 0;
  return clientCertAuth === true || crlFile !== undefined || hasNames;
}

export function filesOf(options: TlsOptions): string[] {
  const { certFile, keyFile, clientCertFile, clientKeyFile, trustedCaFile, crlFile } = options;
  const files = [certFile, keyFile, clientCertFile, clientKeyFile, trustedCaFile, crlFile];
  return files.filter((file) => file !== undefined);
}
