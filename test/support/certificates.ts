// Makes certificate authorities, certificates and revocation lists as files, with only Node.
import "reflect-metadata";
import { KeyObject, randomBytes, webcrypto } from "node:crypto";
import { writeFileSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";
import * as x509 from "@peculiar/x509";

const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const dayMs = 24 * 3600 * 1000;

export interface Issued {
  readonly certFile: string;
  readonly keyFile: string;
  readonly serialNumber: string;
}

export interface Wishes {
  /** The default is the file's name. Empty leaves it out. */
  readonly commonName?: string;
  /** Names and addresses. The default is this machine's loopback. */
  readonly hosts?: readonly string[];
  readonly expired?: boolean;
}

/** Writes `NAME.crt` in `folder`, where its certificates and lists go too. */
export async function createAuthority(folder: string, name = "ca") {
  const keys = await newKeys();
  const issuer = `CN=${name}`;
  const signing = { issuer, signingKey: keys.privateKey, signingAlgorithm: algorithm };
  const write = (file: string, content: string | Buffer) => {
    writeFileSync(join(folder, file), content);
    return join(folder, file);
  };
  const sign = (subject: string, publicKey, extensions, expired = false) =>
    x509.X509CertificateGenerator.create({
      ...signing,
      serialNumber: `1${randomBytes(8).toString("hex").slice(1)}`,
      notBefore: new Date(Date.now() - 2 * dayMs),
      notAfter: new Date(Date.now() + (expired ? -dayMs : dayMs)),
      subject,
      publicKey,
      extensions,
    });
  const own = await sign(issuer, keys.publicKey, [new x509.BasicConstraintsExtension(true)]);

  return {
    caFile: write(`${name}.crt`, `${own.toString("pem")}\n`),

    /** Writes `FILE.crt` and `FILE.key`, good for both a server and a client. */
    async issue(file: string, wishes: Wishes = {}): Promise<Issued> {
      const { commonName = file, hosts = ["localhost", "127.0.0.1", "::1"], expired } = wishes;
      const { publicKey, privateKey } = await newKeys();
      const names = hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }) as const);
      const extensions = names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : [];
      const subject = commonName === "" ? "O=test" : `CN=${commonName}`;
      const certificate = await sign(subject, publicKey, extensions, expired);
      const key = KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" });
      return {
        certFile: write(`${file}.crt`, `${certificate.toString("pem")}\n`),
        keyFile: write(`${file}.key`, key),
        serialNumber: certificate.serialNumber,
      };
    },

    /** Writes `NAME.crl`, and returns its path. */
    async revoke(revoked: readonly Issued[], format: "pem" | "der" = "der"): Promise<string> {
      const entries = revoked.map(({ serialNumber }) => ({ serialNumber }));
      const { rawData } = await x509.X509CrlGenerator.create({ ...signing, entries });
      const pem = x509.PemConverter.encode(rawData, "X509 CRL");
      return write(`${name}.crl`, format === "pem" ? pem : Buffer.from(rawData));
    },
  };
}

function newKeys() {
  return webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
}
