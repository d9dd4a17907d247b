// Says why a member gave no answer, and what to do about it.
import { messageOf } from "../../base/message-of.ts";

type Advice = readonly [symptom: RegExp, advice: string];

const ANY_PORT: readonly Advice[] = [
  [/ECONNREFUSED/, "start the member, or check its address"],
  [/was silent/, "it is frozen or overloaded, or the network drops its packets"],
  [/^no answer in/, "the member is overloaded, or waits for a majority"],
  [/user name is empty/, "set --user"],
  [/authentication failed/, "check --user and --password"],
  [/permission denied/, "set --user, or show a certificate whose common name is a user"],
];
const HUNG_UP = /hung up|ECONNRESET|EPIPE|Protocol error|certificate required/;
const PLAIN_PORT: readonly Advice[] = [
  [HUNG_UP, "if that port serves TLS, use https:// and --cacert, or else name a client port"],
];
const TLS_PORT: readonly Advice[] = [
  [HUNG_UP, "set --cert and --key to a certificate that it trusts; its log has the reason"],
  [/altnames/, "use a host that the member's certificate names"],
  [/self.signed|unable to (verify|get)/, "set --cacert to the CA of the member's certificate"],
];

/** Leaves out the URL, which the report gives. */
export function reasonOf(error: unknown, url: string): string {
  const message = messageOf(error).replace(`cannot reach ${url}: `, "").replace(`${url} `, "it ");
  // These are OpenSSL's words for an answer that is not TLS at all.
  if (/wrong version number|packet length too long/.test(message)) {
    return "that port does not serve TLS; use http://, with no TLS flags";
  }
  const known = [...ANY_PORT, ...(url.startsWith("https:") ? TLS_PORT : PLAIN_PORT)];
  const [, advice] = known.find(([symptom]) => symptom.test(message)) ?? [];
  return advice === undefined ? message : `${message}; ${advice}`;
}
