import { expect, onTestFinished, test } from "vitest";
import { SyncDurations } from "../../src/api/metrics.ts";
import type { MemberMetrics } from "../../src/api/metrics.ts";
import { unary } from "../../src/api/service.ts";
import { serveMetrics } from "../../src/transport/client-server.ts";
import { metricsRoute } from "../../src/transport/metrics/route.ts";
import { Traffic } from "../../src/transport/metrics/traffic.ts";
import { Code, etcdError } from "../../src/wire/errors.ts";
import { link, startPeer } from "./peer-rig.ts";
import { anyPort, bytes, eventually, grpcClient, puppet, startServer } from "./rig.ts";

async function scrape(traffic: Traffic, member?: () => MemberMetrics) {
  const { body } = await metricsRoute(traffic, member)(new URLSearchParams());
  return body.split("\n");
}

test("calls are counted by method and outcome, through gRPC and the gateway alike", async () => {
  const traffic = new Traffic({ timeCalls: true });
  const watch = puppet();
  const Put = unary((request) =>
    request.length > 0 ? bytes("four") : Promise.reject(etcdError("noLeader")),
  );
  const { url } = await startServer({ handlers: { Put, Watch: watch.handler }, traffic });
  const client = grpcClient(url);
  await client.ask("Put", bytes("one"));
  await fetch(new URL("/v3/kv/put", url), { method: "POST" });
  const stream = client.open("Watch");
  const { heard } = await watch.first();
  stream.cancel();
  await eventually(() => expect(heard).toContain("close"));
  const put = 'grpc_type="unary",grpc_service="etcdserverpb.KV",grpc_method="Put"';
  const watching = 'grpc_type="bidi_stream",grpc_service="etcdserverpb.Watch",grpc_method="Watch"';
  expect(await scrape(traffic)).toEqual(
    expect.arrayContaining([
      `grpc_server_started_total{${put}} 2`,
      `grpc_server_handled_total{${put},grpc_code="OK"} 1`,
      `grpc_server_handled_total{${put},grpc_code="Unavailable"} 1`,
      `grpc_server_handled_total{${watching},grpc_code="Canceled"} 1`,
      `grpc_server_handling_seconds_bucket{${put},le="+Inf"} 2`,
      "etcd_network_client_grpc_received_bytes_total 3",
      "etcd_network_client_grpc_sent_bytes_total 4",
      expect.stringMatching(/^process_resident_memory_bytes \d+$/),
      expect.stringMatching(/^nodejs_eventloop_lag_p99_seconds /),
    ]),
  );
});

test("traffic between peers is counted by their IDs", async () => {
  const [a, b] = [await startPeer(10n), await startPeer(11n)];
  b.network.send(10n, bytes("dropped"));
  await link(a, b);
  a.network.send(11n, bytes("abc"));
  b.network.send(10n, bytes("ab"));
  await eventually(async () =>
    expect(await scrape(b.traffic)).toEqual(
      expect.arrayContaining([
        'etcd_network_active_peers{Remote="a"} 1',
        'etcd_network_peer_sent_bytes_total{To="a"} 2',
        'etcd_network_peer_received_bytes_total{From="a"} 3',
        'etcd_network_peer_sent_failures_total{To="a"} 1',
        expect.stringMatching(/^etcd_network_peer_round_trip_time_seconds_count{To="a"} [1-9]/),
      ]),
    ),
  );
});

test("a histogram's buckets add up, and include their bound", async () => {
  const syncs = new SyncDurations();
  for (const durationMs of [0.5, 1, 3, 60_000]) syncs.log.observe(durationMs);
  const member = new Proxy({}, { get: (_, name) => (name === "syncs" ? syncs : 1) });
  const name = "etcd_disk_wal_fsync_duration_seconds";
  expect(await scrape(new Traffic(), () => member as MemberMetrics)).toEqual(
    expect.arrayContaining([
      "etcd_server_has_leader 1",
      `# TYPE ${name} histogram`,
      `${name}_bucket{le="0.001"} 2`,
      `${name}_bucket{le="0.002"} 2`,
      `${name}_bucket{le="8.192"} 3`,
      `${name}_bucket{le="+Inf"} 4`,
      `${name}_sum 60.0045`,
      `${name}_count 4`,
    ]),
  );
});

test("the metrics port serves its routes and health, and no data", async () => {
  const routes = new Map([["/metrics", metricsRoute(new Traffic())]]);
  const server = await serveMetrics({ urls: [anyPort], routes, logger: console });
  onTestFinished(() => server.close());
  const [url] = server.urls;
  expect(await (await fetch(new URL("/metrics", url))).text()).toContain("process_cpu_seconds");
  expect(await grpcClient(url).ask("/grpc.health.v1.Health/Check")).toEqual(Buffer.from([8, 1]));
  await expect(grpcClient(url).ask("Range")).rejects.toMatchObject({ code: Code.Unimplemented });
  expect((await fetch(new URL("/v3/kv/range", url), { method: "POST" })).status).toBe(404);
});
