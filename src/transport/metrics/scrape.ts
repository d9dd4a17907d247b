// Metrics under etcd's names, so that its alerts and dashboards work unchanged.
import { collectDefaultMetrics, Registry } from "prom-client";
import type { Metric } from "prom-client";
import type { HttpReply } from "../../api/http.ts";
import type { MemberMetrics } from "../../api/metrics.ts";
import type { Histogram } from "../../base/histogram.ts";
import { formatId } from "../../membership/roster.ts";
import { Code } from "../../wire/errors.ts";
import type { MethodTraffic, PeerTraffic, Traffic } from "./traffic.ts";

// process_* and nodejs_*, with the event loop's delay as nodejs_eventloop_lag_*.
const processMetrics = new Registry();
collectDefaultMetrics({ register: processMetrics });

type Sample<Value> = readonly [labels: object, value: Value];

/** A metric as prom-client's registry prints it. */
interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: "counter" | "gauge" | "histogram";
  readonly values: readonly { metricName?: string; labels: object; value: number }[];
}

export async function scrape(
  traffic: Traffic,
  member: MemberMetrics | undefined,
): Promise<HttpReply> {
  const registry = Registry.merge([processMetrics]);
  const families = [
    ...(member === undefined ? [] : memberFamilies(member)),
    ...callFamilies([...traffic.methods.values()]),
    ...peerFamilies(traffic),
  ];
  for (const family of families) {
    registry.registerMetric({ name: family.name, get: () => family } as unknown as Metric);
  }
  return { status: 200, contentType: registry.contentType, body: await registry.metrics() };
}

function numbers(type: "counter" | "gauge") {
  return (name: string, help: string, samples: number | readonly Sample<number>[]): Family => {
    const list = typeof samples === "number" ? [[{}, samples] as const] : samples;
    return { name, help, type, values: list.map(([labels, value]) => ({ labels, value })) };
  };
}

const counter = numbers("counter");
const gauge = numbers("gauge");

function histogram(name: string, help: string, samples: readonly Sample<Histogram>[]): Family {
  const values = samples.flatMap(([labels, { boundsSeconds, counts, sumSeconds }]) => {
    let total = 0;
    const buckets = counts.map((count, i) => ({
      metricName: `${name}_bucket`,
      labels: { ...labels, le: boundsSeconds[i] ?? "+Inf" },
      value: (total += count),
    }));
    return [
      ...buckets,
      { metricName: `${name}_sum`, labels, value: sumSeconds },
      { metricName: `${name}_count`, labels, value: total },
    ];
  });
  return { name, help, type: "histogram", values };
}

function memberFamilies(member: MemberMetrics): Family[] {
  const server = "etcd_server";
  const mvcc = "etcd_debugging_mvcc";
  return [
    gauge(`${server}_has_leader`, "1 if there is a leader.", Number(member.hasLeader)),
    gauge(`${server}_is_leader`, "1 if this member leads.", Number(member.isLeader)),
    gauge(`${server}_is_learner`, "1 if this member is a learner.", Number(member.isLearner)),
    counter(`${server}_leader_changes_seen_total`, "New leaders seen.", member.leaderChanges),
    gauge(`${server}_proposals_committed_total`, "The commit index.", member.commitIndex),
    gauge(`${server}_proposals_applied_total`, "The applied index.", member.appliedIndex),
    gauge(`${server}_proposals_pending`, "Proposals that wait.", member.proposalsPending),
    counter(`${server}_proposals_failed_total`, "Proposals that failed.", member.proposalsFailed),
    gauge(`${server}_quota_backend_bytes`, "The quota.", member.quotaBytes),
    gauge("etcd_mvcc_db_total_size_in_bytes", "The size of the store.", member.dbSizeBytes),
    gauge("etcd_mvcc_db_total_size_in_use_in_bytes", "The size in use.", member.dbSizeBytes),
    gauge(`${mvcc}_current_revision`, "The current revision.", member.revision),
    gauge(`${mvcc}_compact_revision`, "The compaction revision.", member.compactRevision),
    gauge(`${mvcc}_keys_total`, "Keys in the store.", member.keys),
    gauge(`${mvcc}_watch_stream_total`, "Open watch streams.", member.watchStreams),
    gauge(`${mvcc}_watcher_total`, "Watchers.", member.watchers),
    gauge(`${mvcc}_slow_watcher_total`, "Watchers that are behind.", member.slowWatchers),
    histogram("etcd_disk_wal_fsync_duration_seconds", "Synced writes to the log.", [
      [{}, member.syncs.log],
    ]),
    histogram("etcd_disk_backend_commit_duration_seconds", "Synced writes to the store.", [
      [{}, member.syncs.state],
    ]),
  ];
}

function callFamilies(methods: readonly MethodTraffic[]): Family[] {
  type Count = "started" | "messagesReceived" | "messagesSent" | "bytesReceived" | "bytesSent";
  const each = (count: Count): Sample<number>[] => methods.map((m) => [m.labels, m[count]]);
  const sum = (count: Count): number => methods.reduce((total, m) => total + m[count], 0);
  // A rate misses the first failure unless its series was there before, at zero.
  const handled = methods.flatMap(({ labels, handled, started }) =>
    [...handled]
      .slice(0, started === 0 ? 1 : undefined)
      .map((count, code): Sample<number> => [{ ...labels, grpc_code: Code[code] }, count]),
  );
  const durations = methods.flatMap(({ labels, durations }): Sample<Histogram>[] =>
    durations === undefined ? [] : [[labels, durations]],
  );
  const network = "etcd_network_client_grpc";
  return [
    counter("grpc_server_started_total", "Calls that began.", each("started")),
    counter("grpc_server_handled_total", "Calls that ended.", handled),
    counter("grpc_server_msg_received_total", "Requests.", each("messagesReceived")),
    counter("grpc_server_msg_sent_total", "Responses.", each("messagesSent")),
    histogram("grpc_server_handling_seconds", "Calls, with --metrics=extensive.", durations),
    counter(`${network}_received_bytes_total`, "Bytes of requests.", sum("bytesReceived")),
    counter(`${network}_sent_bytes_total`, "Bytes of responses.", sum("bytesSent")),
  ];
}

function peerFamilies({ peers }: Traffic): Family[] {
  const by = <Value>(label: string, read: (peer: PeerTraffic) => Value): Sample<Value>[] =>
    [...peers].map(([id, peer]) => [{ [label]: formatId(id) }, read(peer)]);
  const connected = by("Remote", (peer) => Number(peer.connected));
  const disconnections = by("Remote", (peer) => peer.disconnections);
  const sent = by("To", (peer) => peer.bytesSent);
  const received = by("From", (peer) => peer.bytesReceived);
  const failures = by("To", (peer) => peer.sendFailures);
  const roundTrips = by("To", (peer) => peer.roundTrips);
  return [
    gauge("etcd_network_active_peers", "1 while there is a link to the peer.", connected),
    counter("etcd_network_disconnected_peers_total", "Links that were lost.", disconnections),
    counter("etcd_network_peer_sent_bytes_total", "Bytes of frames sent.", sent),
    counter("etcd_network_peer_received_bytes_total", "Bytes of frames received.", received),
    counter("etcd_network_peer_sent_failures_total", "Frames that had no link.", failures),
    histogram("etcd_network_peer_round_trip_time_seconds", "Pings to the peer.", roundTrips),
  ];
}
