// Reads and checks the files that the TLS flags name, and again whenever one of them changes.
import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { createSecureContext, getCiphers } from "node:tls";
import type { SecureContext, SecureContextOptions } from "node:tls";
import { fromBER, Sequence } from "asn1js";
import type { Integer } from "asn1js";
import type { Logger } from "../../base/logger.ts";
import { OperatorError } from "../../base/operator-error.ts";
import { filesOf, restrictsCallers } from "./options.ts";
import type { TlsOptions } from "./options.ts";

export interface Credentials {
  readonly listening: SecureContextOptions;
  readonly dialling: SecureContext;
  readonly revokedSerials: ReadonlySet<bigint>;
}

export class TlsFiles {
  readonly options: TlsOptions;
  readonly #logger: Logger;
  #stamp: string;
  #credentials: Credentials;

  constructor(options: TlsOptions, logger: Logger) {
    this.options = options;
    this.#logger = logger;
    this.#stamp = stampOf(options);
    this.#credentials = load(options);
  }

  /** For a new connection. Files that are caught halfway through a renewal change nothing. */
  current(): Credentials {
    const stamp = stampOf(this.options);
    if (stamp === this.#stamp) return this.#credentials;
    this.#stamp = stamp;
    try {
      this.#credentials = load(this.options);
      this.#logger.info({ certFile: this.options.certFile }, "reloaded the TLS files");
    } catch (error) {
      if (!(error instanceof OperatorError)) throw error;
      this.#logger.warn({ reason: error.message }, "keeping the earlier TLS files");
    }
    return this.#credentials;
  }
}

function stampOf(options: TlsOptions): string {
  return filesOf(options).map(changeTimeOf).join();
}

function changeTimeOf(file: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(file);
    return `${ino} ${size} ${ctimeMs}`;
  } catch {
    return "unreadable";
  }
}

function load(options: TlsOptions): Credentials {
  const { trustedCaFile, crlFile, minVersion = "TLS1.2", maxVersion = "TLS1.3" } = options;
  if (restrictsCallers(options) && trustedCaFile === undefined) {
    throw new OperatorError("certificates cannot be checked without a trusted CA file; name one");
  }
  if (minVersion > maxVersion) {
    throw new OperatorError(`the lowest TLS version, ${minVersion}, is above the highest`);
  }
  const common: SecureContextOptions = {
    ca: trustedCaFile && parseFile(trustedCaFile, "CA certificate", checkedCertificates),
    ciphers: options.cipherSuites?.map(opensslName).join(":") || undefined,
    minVersion: minVersion === "TLS1.2" ? "TLSv1.2" : "TLSv1.3",
    maxVersion: maxVersion === "TLS1.2" ? "TLSv1.2" : "TLSv1.3",
  };
  const own = loadPair(options.certFile, options.keyFile);
  const shown = loadPair(options.clientCertFile, options.clientKeyFile) ?? own;
  return {
    listening: { ...common, ...own },
    dialling: createSecureContext({ ...common, ...shown }),
    revokedSerials: new Set(crlFile ? parseFile(crlFile, "revocation list", revokedIn) : []),
  };
}

function loadPair(
  certFile: string | undefined,
  keyFile: string | undefined,
): { cert: Buffer; key: Buffer } | undefined {
  if (certFile === undefined && keyFile === undefined) return undefined;
  if (certFile === undefined)
    throw new OperatorError(`the key ${keyFile} needs a certificate file`);
  if (keyFile === undefined)
    throw new OperatorError(`the certificate ${certFile} needs a key file`);
  const [key, privateKey] = parseFile(
    keyFile,
    "key",
    (pem) => [pem, createPrivateKey(pem)] as const,
  );
  return parseFile(certFile, "certificate", (cert) => {
    const parsed = new X509Certificate(checkedCertificates(cert));
    if (!parsed.checkPrivateKey(privateKey))
      throw new Error(`it does not match the key ${keyFile}`);
    if (Date.parse(parsed.validTo) < Date.now()) {
      throw new Error(`it expired on ${parsed.validTo}; renew it`);
    }
    // OpenSSL has objections of its own, such as to a short key.
    createSecureContext({ cert, key });
    return { cert, key };
  });
}

function parseFile<Result>(file: string, what: string, parse: (bytes: Buffer) => Result): Result {
  try {
    return parse(readFileSync(file));
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const reason = code?.startsWith("ERR_OSSL_")
      ? `it is not valid, plain PEM (${message})`
      : message;
    throw new OperatorError(`cannot use the ${what} ${file}: ${reason}`);
  }
}

function pemBlocks(bytes: Buffer, label: string): Buffer[] {
  const blocks = bytes.toString().matchAll(new RegExp(`-----BEGIN ${label}-----([^-]*)`, "g"));
  return Array.from(blocks, ([, body = ""]) => Buffer.from(body, "base64"));
}

// Node passes over what it cannot read in a list of CAs, and would then trust nobody.
function checkedCertificates(pem: Buffer): Buffer {
  const certificates = pemBlocks(pem, "CERTIFICATE").map((der) => new X509Certificate(der));
  if (certificates.length === 0) throw new Error("it holds no PEM certificate");
  return pem;
}

// As in etcd, only the serial numbers count. OpenSSL's own check would refuse every caller once the
// list passed its date, or if any CA had none.
function revokedIn(bytes: Buffer): bigint[] {
  const pem = pemBlocks(bytes, "X509 CRL");
  return (pem.length > 0 ? pem : [bytes]).flatMap((der) => {
    const [list] = sequencesIn(fromBER(der, { maxNodes: Infinity }).result);
    const [, issuer, revoked, extra] = sequencesIn(list);
    if (issuer === undefined || extra !== undefined) throw new Error("it is not a PEM or DER CRL");
    return sequencesIn(revoked).map((entry) => (entry.valueBlock.value[0] as Integer).toBigInt());
  });
}

function sequencesIn(node: unknown): Sequence[] {
  if (!(node instanceof Sequence)) return [];
  return node.valueBlock.value.filter((child) => child instanceof Sequence);
}

function opensslName(suite: string): string {
  const name = suite.includes("_WITH_")
    ? suite
        .replace(/^TLS_(RSA_)?|WITH_|CBC_|(?<=POLY1305)_SHA256/g, "")
        .replace("AES_", "AES")
        .replaceAll("_", "-")
    : suite;
  if (!suite.startsWith("TLS_") || !getCiphers().includes(name.toLowerCase())) {
    throw new OperatorError(`the cipher suite ${suite} is unknown, or too weak to be offered`);
  }
  return name;
}
