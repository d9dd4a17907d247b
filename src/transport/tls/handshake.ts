// Turns a socket into a TLS socket whose other end has passed every check.
import { constants, X509Certificate } from "node:crypto";
import { lookup, lookupService } from "node:dns/promises";
import { once } from "node:events";
import { isIP } from "node:net";
import type { Socket } from "node:net";
import { connect, createServer } from "node:tls";
import type { TLSSocket } from "node:tls";
import type { Logger } from "../../base/logger.ts";
import { refuser } from "../refusals.ts";
import { commonNameOf, peek } from "../sockets.ts";
import type { TlsFiles } from "./files.ts";

export interface TlsAcceptor {
  readonly protocols: string[];
  readonly handshakeTimeoutMs: number;
  readonly logger: Logger;
  readonly accept: (socket: TLSSocket) => void;
}

const HANDSHAKE_RECORD = "\x16";
/**
 * Each connection shows one certificate, afresh. In a second handshake a caller could show another
 * that nobody signed, and Node would report its name with the first one's `authorized`.
 */
const secureOptions = constants.SSL_OP_NO_TICKET | constants.SSL_OP_NO_RENEGOTIATION;

export function tlsAcceptor(files: TlsFiles, acceptor: TlsAcceptor): (socket: Socket) => void {
  const demandsCertificate = files.options.trustedCaFile !== undefined;
  const server = createServer({
    ALPNProtocols: acceptor.protocols,
    handshakeTimeout: acceptor.handshakeTimeoutMs,
    requestCert: demandsCertificate,
    // The check is below, because Node's own would not say why it refused.
    rejectUnauthorized: false,
  });
  const refuse = refuser(acceptor.logger);
  const admit = async (socket: TLSSocket): Promise<void> => {
    const reason = demandsCertificate
      ? (objectionTo(socket, files) ?? (await addressObjection(socket, files)))
      : undefined;
    if (reason !== undefined) refuse(socket, reason);
    else if (!socket.destroyed) acceptor.accept(socket);
  };
  server.on("secureConnection", (socket) => void admit(socket.on("error", () => socket.destroy())));
  server.on("tlsClientError", (error: Error & { code?: string; reason?: string }, socket) => {
    if (error.code === "ECONNRESET") socket.destroy();
    else refuse(socket, error.reason ?? error.message);
  });

  let inUse: unknown;
  return (socket) =>
    peek(socket, acceptor.handshakeTimeoutMs, (start) => {
      if (!start.startsWith(HANDSHAKE_RECORD)) {
        return refuse(socket, "it sent plain text to a TLS port; give it an https:// URL");
      }
      const { listening } = files.current();
      if (listening !== inUse) {
        server.setSecureContext({ ...listening, secureOptions });
        inUse = listening;
      }
      server.emit("connection", socket);
    });
}

export async function connectTls(
  socket: Socket,
  host: string,
  protocol: string,
  files: TlsFiles,
): Promise<Socket> {
  const secure = connect({
    socket,
    host,
    servername: isIP(host) === 0 ? host : undefined,
    secureContext: files.current().dialling,
    ALPNProtocols: [protocol],
    rejectUnauthorized: true,
  });
  await once(
    secure.on("error", () => secure.destroy()),
    "secureConnect",
  );
  const objection = objectionTo(secure, files);
  if (objection === undefined) return secure;
  secure.destroy();
  throw new Error(objection);
}

function objectionTo(socket: TLSSocket, files: TlsFiles): string | undefined {
  const leaf = socket.getPeerCertificate(true);
  if (leaf?.raw === undefined) return "it showed no certificate";
  if (!socket.authorized)
    return `its certificate is not trusted: ${String(socket.authorizationError)}`;

  const { revokedSerials } = files.current();
  // The chain ends with a root, which is its own issuer and is never on its own list.
  for (
    let link = leaf;
    link !== undefined && link !== link.issuerCertificate;
    link = link.issuerCertificate
  ) {
    if (revokedSerials.has(BigInt(`0x${link.serialNumber.replace("-", "")}`))) {
      return `the certificate with serial number ${link.serialNumber} is revoked`;
    }
  }

  const { allowedCommonNames: names = [], allowedHostnames: hosts = [] } = files.options;
  if (names.length > 0 && !names.includes(commonNameOf(socket) ?? "")) {
    return "its certificate's common name is not an allowed one";
  }
  if (hosts.length > 0 && !hosts.some((host) => covers(new X509Certificate(leaf.raw), host))) {
    return "its certificate is not for an allowed host name";
  }
  return undefined;
}

function covers(certificate: X509Certificate, host: string): boolean {
  const match =
    isIP(host) === 0
      ? certificate.checkHost(host, { subject: "never", partialWildcards: false })
      : certificate.checkIP(host);
  return match !== undefined;
}

async function addressObjection(socket: TLSSocket, files: TlsFiles): Promise<string | undefined> {
  if (files.options.checkClientAddress !== true) return undefined;
  const certificate = new X509Certificate(socket.getPeerCertificate().raw);
  const entries = certificate.subjectAltName?.split(", ") ?? [];
  const names = entries.filter((entry) => entry.startsWith("DNS:")).map((entry) => entry.slice(4));
  if (names.length === 0 && !entries.some((entry) => entry.startsWith("IP "))) return undefined;

  const address = socket.remoteAddress?.replace(/^::ffff:|%.*/g, "") ?? "";
  if (covers(certificate, address)) return undefined;
  for (const name of names) {
    const matches = name.startsWith("*.")
      ? lookupService(address, 0).then(({ hostname }) => covers(certificate, hostname))
      : lookup(name, { all: true }).then((found) => found.some((one) => one.address === address));
    if (await matches.catch(() => false)) return undefined;
  }
  return "its certificate does not list the address that it comes from";
}
