// Finds a cluster's members through the given endpoints, and asks each one how it is.
import { Connection } from "../../client/connection.ts";
import type { ClientOptions } from "../../client/connection.ts";
import { call } from "../../client/kv.ts";
import { isEtcdError } from "../../wire/errors.ts";
import type { Member, StatusResponse } from "../../wire/messages.ts";
import { reasonOf } from "./reasons.ts";

export interface Answer {
  readonly url: string;
  readonly status: StatusResponse;
  /** Why a linearizable read failed. */
  readonly readFailure?: string;
}

export interface Failure {
  readonly url: string;
  readonly reason: string;
}

export interface Survey {
  readonly clusterId: bigint | undefined;
  readonly members: readonly Member[];
  readonly answers: readonly Answer[];
  readonly failures: readonly Failure[];
}

type Options = Omit<ClientOptions, "endpoints">;

export class Surveyor {
  readonly #endpoints: readonly string[];
  readonly #options: Options;
  /** Kept from round to round, with their logins. */
  readonly #connections = new Map<string, Connection>();
  /** From the last list, so that a watch outlives the endpoints that it was given. */
  #known: Pick<Survey, "clusterId" | "members"> = { clusterId: undefined, members: [] };

  constructor(endpoints: readonly string[], options: Options) {
    this.#endpoints = endpoints;
    this.#options = options;
  }

  async survey(): Promise<Survey> {
    const failures: Failure[] = [];
    const askAll = async <T>(urls: string[], ask: (url: string) => Promise<T>): Promise<T[]> => {
      const noting = (url: string) => (error: unknown) => {
        failures.push({ url, reason: reasonOf(error, url) });
        return [];
      };
      const asked = urls.map((url) => ask(url).then((answer) => [answer], noting(url)));
      return (await Promise.all(asked)).flat() as T[];
    };

    const tried = new Set<string>();
    const contacts: Contact[] = [];
    for (let urls = [...new Set(this.#endpoints)]; urls.length > 0;) {
      for (const url of urls) tried.add(url);
      contacts.push(...(await askAll(urls, (url) => this.#contact(url))));
      this.#learnFrom(contacts);
      const isReached = ({ ID }: Member): boolean =>
        contacts.some(({ status }) => status.header?.memberId === ID);
      const missing = this.#known.members.filter((member) => !isReached(member));
      urls = [...new Set(missing.flatMap(urlsOf))].filter((url) => !tried.has(url));
    }
    // All at once, now that all are connected, or writes in the meantime would look like lag.
    const reached = contacts.map(({ url }) => url);
    const answers = await askAll(reached, (url) => this.#examine(url));
    return { ...this.#known, answers, failures };
  }

  close(): void {
    for (const connection of this.#connections.values()) connection.close();
  }

  async #contact(url: string): Promise<Contact> {
    const connection = this.#connectionTo(url);
    // A call would keep dialling until its timeout.
    await connection.link();
    const status = await call(connection, "Status", {}, {});
    if (status.isLearner) return { url, status, members: undefined };
    return { url, status, members: (await call(connection, "MemberList", {}, {})).members };
  }

  /** The first member reached says which cluster is meant. Its most current member lists it. */
  #learnFrom(contacts: readonly Contact[]): void {
    const clusterId = contacts[0]?.status.header?.clusterId ?? this.#known.clusterId;
    const [best] = contacts
      .filter(({ status, members }) => members && status.header?.clusterId === clusterId)
      .sort((a, b) => Number(b.status.raftAppliedIndex - a.status.raftAppliedIndex));
    this.#known = { clusterId, members: best?.members ?? this.#known.members };
  }

  async #examine(url: string): Promise<Answer> {
    const connection = this.#connectionTo(url);
    const status = await call(connection, "Status", {}, {});
    if (status.isLearner || status.leader === 0n) return { url, status };
    try {
      await call(connection, "Range", { key: Buffer.from("health"), countOnly: true }, {});
    } catch (error) {
      const isRefusal = isEtcdError(error, "permissionDenied");
      if (!isRefusal) return { url, status, readFailure: reasonOf(error, url) };
    }
    return { url, status };
  }

  #connectionTo(url: string): Connection {
    // The member list must not lure a password out of TLS.
    if (url.startsWith("http:") && this.#endpoints.every((given) => given.startsWith("https:"))) {
      throw new Error("it was not dialled, because it is not https");
    }
    let connection = this.#connections.get(url);
    connection ??= new Connection({ ...this.#options, endpoints: url });
    this.#connections.set(url, connection);
    return connection;
  }
}

interface Contact extends Answer {
  /** A learner does not list them. */
  readonly members: readonly Member[] | undefined;
}

/** A member's client URLs, spelled as endpoints are. */
export function urlsOf({ clientURLs }: Member): string[] {
  return clientURLs.map((url) => (/^https?:/i.test(url) && URL.parse(url)?.origin) || url);
}
