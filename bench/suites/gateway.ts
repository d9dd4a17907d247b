// JSON over HTTP/1.1.
import assert from "node:assert/strict";
import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { createInterface } from "node:readline";
import { Tally, eventRate } from "../audience.ts";
import { inTurn, keyAt, putsOf, under, valueOf, write } from "../data.ts";
import { type Sample, type Suite, rate, times } from "../measure.ts";
import type { Site } from "../site.ts";
import { KEYS, fillSmall, gets } from "./kv.ts";

const agent = new Agent({ keepAlive: true });

export const gateway: Suite = {
  setUp: (site) => site.start().then(() => fillSmall(site)),
  workloads: {
    put(site) {
      const puts = times(KEYS, (at) => ({ key: keyAt("/put/", at), value: valueOf(256) }));
      return postRate(site, 32, "/v3/kv/put", puts, '"revision"');
    },
    get: (site) => postRate(site, 32, "/v3/kv/range", gets(), '"count":"1"'),
    list: (site) => postRate(site, 3, "/v3/kv/range", [under("/small/")], `"count":"${KEYS}"`),
    async watch(site) {
      const [created, events] = [new Tally(), new Tally()];
      const body = toJson({ createRequest: under("/watched/") });
      const open = async (client: number): Promise<void> => {
        const response = await post(site, client, "/v3/watch", body);
        const lines = createInterface(response).on("error", (error: Error) => events.fail(error));
        lines.on("line", (line) => {
          if (line.includes('"created"')) created.add(1);
          else events.add(line.split('"kv"').length - 1);
        });
      };
      const watchers = 30;
      await created.expect(watchers, () => Promise.all(times(watchers, open)));
      const [put] = putsOf("/watched/", 1);
      return eventRate(site, events, watchers, (client) => write(site.line(client), put!));
    },
  },
};

function postRate(
  site: Site,
  clients: number,
  path: string,
  messages: readonly object[],
  expected: string,
): Promise<Sample> {
  const bodies = messages.map(toJson);
  return rate(site, clients, async (client, turn) => {
    const response = await post(site, client, path, inTurn(bodies, turn));
    const chunks: Buffer[] = [];
    await once(
      response.on("data", (chunk: Buffer) => chunks.push(chunk)),
      "end",
    );
    assert.ok(response.statusCode === 200 && Buffer.concat(chunks).includes(expected));
  });
}

function post(site: Site, client: number, path: string, body: string): Promise<IncomingMessage> {
  const url = inTurn(site.cluster.members, client).clientUrl + path;
  return new Promise((resolve, reject) => {
    request(url, { method: "POST", agent }, resolve).on("error", reject).end(body);
  });
}

/** With the names of the proto files, which are all that etcd 3.4 knows, and bytes in base64. */
function toJson(message: object): string {
  const text = JSON.stringify(message, function (this: Record<string, unknown>, field, value) {
    return Buffer.isBuffer(this[field]) ? this[field].toString("base64") : value;
  });
  return text.replace("rangeEnd", "range_end").replace("createRequest", "create_request");
}
