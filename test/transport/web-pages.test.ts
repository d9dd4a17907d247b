import { once } from "node:events";
import { request } from "node:http";
import { describe, expect, test } from "vitest";
import { unary } from "../../src/api/service.ts";
import { startCluster } from "../support/cluster.ts";
import { bytes, grpcClient, startServer } from "./rig.ts";

const APP = "https://app.example";
const PUT = "/v3/kv/put";

async function send(url: URL | string, method: string, path: string, headers = {}) {
  const sent = request(new URL(path, url), { method, headers, agent: false }).end();
  const [reply] = await once(sent, "response");
  const body = (await reply.toArray()).join("");
  const allowed = reply.headers["access-control-allow-origin"];
  return { status: reply.statusCode, allowed, headers: reply.headers, body };
}

async function start(webAccess?: { origins?: string[]; hosts?: string[] }) {
  const puts: Buffer[] = [];
  const { url } = await startServer({
    handlers: { Put: unary((put) => (puts.push(put), bytes(""))) },
    webAccess: webAccess && { origins: [], hosts: [], ...webAccess },
  });
  return { url, puts };
}

describe("a page from another origin", () => {
  test("by default can neither read nor write", async () => {
    const { url, puts } = await start();
    for (const origin of [APP, "null", `http://${url.hostname}:1`]) {
      const from = { origin };
      expect(await send(url, "OPTIONS", PUT, from)).toMatchObject({ allowed: undefined });
      expect(await send(url, "GET", "/health", from)).toMatchObject({ allowed: undefined });
      expect(await send(url, "POST", PUT, from)).toMatchObject({
        status: 403,
        allowed: undefined,
        body: expect.stringContaining("--cors"),
      });
    }
    expect(puts).toEqual([]);
  });

  test("gets etcd's headers if its origin is listed, on errors too", async () => {
    const { url } = await start({ origins: [APP] });
    expect(await send(url, "OPTIONS", PUT, { origin: APP })).toMatchObject({
      status: 200,
      body: "",
      headers: {
        "access-control-allow-origin": APP,
        "access-control-allow-methods": "POST, GET, OPTIONS, PUT, DELETE",
        "access-control-allow-headers": "accept, content-type, authorization",
        vary: "Origin",
      },
    });
    const post = (path: string, origin: string) => send(url, "POST", path, { origin });
    expect(await post(PUT, APP)).toMatchObject({ status: 200, allowed: APP });
    expect(await post("/v3/none", APP)).toMatchObject({ status: 404, allowed: APP });
    expect(await post(PUT, `${APP}.test`)).toMatchObject({ status: 403, allowed: undefined });
  });

  test("is let in by *", async () => {
    const { url } = await start({ origins: ["*"] });
    const reply = await send(url, "POST", PUT, { origin: APP });
    expect(reply).toMatchObject({ status: 200, allowed: "*" });
  });
});

test("programs and pages of the same origin need no flag, behind a reverse proxy too", async () => {
  const { url } = await start();
  const proxied = { origin: APP, "sec-fetch-site": "same-origin" };
  for (const headers of [{}, { origin: url.origin }, proxied]) {
    expect((await send(url, "POST", PUT, headers)).status).toBe(200);
  }
});

test("only listed host names are served, on any port, and gRPC is not asked for one", async () => {
  const { url, puts } = await start({ hosts: ["db.example", "::1"] });
  for (const host of ["db.example", "DB.example:2379", "[::1]", "[::1]:2379"]) {
    expect((await send(url, "GET", "/health", { host })).status, host).toBe(200);
  }
  for (const host of [url.host, "db.example.test", "[::2]:1"]) {
    expect((await send(url, "GET", "/health", { host })).status, host).toBe(421);
    expect((await send(url, "POST", PUT, { host })).status, host).toBe(421);
  }
  expect(puts).toEqual([]);
  await grpcClient(url).ask("Put");
  expect(puts).toHaveLength(1);
});

test("a member takes both flags, spelled as people write them", async () => {
  const flags = ["--cors=HTTPS://App.example:443/, http://b:1", "--host-whitelist=DB.example"];
  const [url] = (await startCluster({ size: 1, flags })).endpoints;
  const reply = await send(url, "POST", "/v3/maintenance/status", {
    host: "db.example",
    origin: APP,
  });
  expect(reply).toMatchObject({ status: 200, allowed: APP });
  expect((await send(url, "GET", "/version")).status).toBe(421);
});
