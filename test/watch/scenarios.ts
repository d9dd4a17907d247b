// What a watching client must see of real members, whatever stands between it and them.
import { expect, onTestFinished, test } from "vitest";
import { MiB } from "../../src/base/bytes.ts";
import { prefixRange, rangeFields } from "../../src/wire/keys.ts";
import type { WatchCreateRequest, WatchResponse } from "../../src/wire/messages.ts";
import { codecs } from "../../src/wire/schema.ts";
import type { Draft } from "../../src/wire/schema.ts";
import { sharedCluster } from "../support/cluster.ts";
import type { MemberProcess } from "../support/cluster.ts";
import { outrunLog } from "../support/outrun-log.ts";
import { Rpc } from "../support/rpc.ts";

const MB = 1_000_000;
const ELECTION_MS = 1000;

export const under = (prefix: string) => rangeFields(prefixRange(prefix));
export const revisionsIn = (responses: WatchResponse[]) =>
  responses.flatMap(({ events }) => events.map(({ kv }) => kv!.modRevision));
export const reaches = (revision: bigint | undefined) => (response: WatchResponse) =>
  response.events.at(-1)?.kv?.modRevision === revision;

/** A Watch call on a connection of its own. Like most clients, it takes 4 MiB at a time. */
export function openStream(url: string, metadata: Record<string, string> = {}) {
  const rpc = new Rpc(url);
  const stream = rpc.stream("Watch", { metadata });
  onTestFinished(() => {
    stream.cancel();
    rpc.close();
  });
  return {
    ...stream,
    create(createRequest: Draft<WatchCreateRequest>) {
      stream.send({ createRequest });
      return stream.next();
    },
    async until(isLast: (response: WatchResponse) => boolean) {
      const responses = [await stream.next()];
      while (!isLast(responses.at(-1)!)) responses.push(await stream.next());
      const sizes = responses.map((response) => codecs.WatchResponse.encode(response).length);
      expect(Math.max(...sizes)).toBeLessThan(4 * MiB);
      return responses;
    },
  };
}

/** `wayIn` gives the URL through which a client reaches that member alone. */
export function watchScenarios(wayIn: (member: MemberProcess) => string | Promise<string>) {
  const flags = [`--election-timeout=${ELECTION_MS}`, "--watch-progress-notify-interval=200ms"];
  const cluster = sharedCluster({ flags, proxied: true });

  async function connect(member: MemberProcess, metadata = {}) {
    return openStream(await wayIn(member), metadata);
  }

  async function roles() {
    const { leader, followers } = await cluster.roles();
    return { leader, follower: followers[0]! };
  }

  /** Writes the key over and over, and returns the revisions. */
  async function putMany(member: MemberProcess, key: string, count: number, valueBytes: number) {
    const revisions: bigint[] = [];
    while (revisions.length < count) {
      revisions.push(BigInt(await cluster.rpc(member).put(key, Buffer.alloc(valueBytes))));
    }
    return revisions;
  }

  /** Returns what heals it. */
  function isolate(member: MemberProcess) {
    const heal = () => cluster.proxies.heal({ dropHeld: true });
    cluster.proxies.isolate(member.name);
    onTestFinished(heal);
    return heal;
  }

  test("a history of large values reaches a client that takes 4 MiB at a time", async () => {
    const { leader } = await roles();
    const revisions = await putMany(leader, "large/a", 10, MB);
    for (const prevKv of [false, true]) {
      const stream = await connect(leader);
      await stream.create({ ...under("large/"), startRevision: revisions[0], prevKv });
      const responses = await stream.until(reaches(revisions.at(-1)));
      expect(revisionsIn(responses)).toEqual(revisions);
      expect(responses.some(({ fragment }) => fragment)).toBe(false);
      const previous = responses.flatMap(({ events }) => events).filter((event) => event.prevKv);
      expect(previous.length).toBe(prevKv ? 9 : 0);
    }
  });

  test("a revision above that limit arrives in fragments", async () => {
    const { leader } = await roles();
    for (const name of "abcdef") await putMany(leader, `split/${name}`, 1, MB);
    const stream = await connect(leader);
    await stream.create({ ...under("split/"), prevKv: true, fragment: true });
    await cluster.rpc(leader).call("DeleteRange", under("split/"));
    const fragments = await stream.until(({ fragment }) => !fragment);
    expect(fragments.map(({ events }) => events.length)).toEqual([2, 2, 2]);
  });

  test("progress follows every event that it promises, and an idle watcher gets it too", async () => {
    const { leader } = await roles();
    const revisions = await putMany(leader, "progress/a", 40, MB / 10);
    const stream = await connect(leader);
    stream.send({ createRequest: { ...under("progress/"), startRevision: revisions[0] } });
    stream.send({ progressRequest: {} });
    const responses = await stream.until(({ watchId }) => watchId === -1n);
    expect(revisionsIn(responses)).toEqual(revisions);
    expect(responses.at(-1)?.header?.revision).toBe(revisions.at(-1));

    const [revision] = await putMany(leader, "elsewhere", 1, 1);
    stream.send({ progressRequest: {} });
    expect(await stream.next()).toMatchObject({ watchId: -1n, header: { revision }, events: [] });
    const { watchId } = await stream.create({ ...under("progress/"), progressNotify: true });
    expect(await stream.next()).toMatchObject({ watchId, header: { revision }, events: [] });
  });

  test("watchers that stop reading are sent little, and learn of a compaction with no gap", async () => {
    const { leader } = await roles();
    const stream = await connect(leader);
    const heard = new Map<bigint, WatchResponse[]>();
    while (heard.size < 300) heard.set((await stream.create(under("stalled/"))).watchId, []);
    const revisions = await putMany(leader, "stalled/a", 200, 10_000);
    await cluster.rpc(leader).call("Compact", { revision: revisions.at(-1), physical: true });

    for (let canceled = 0; canceled < heard.size;) {
      const response = await stream.next();
      heard.get(response.watchId)!.push(response);
      if (response.canceled) canceled++;
    }
    for (const responses of heard.values()) {
      const received = revisionsIn(responses);
      expect(received).toEqual(revisions.slice(0, received.length));
      expect(responses.at(-1)?.compactRevision).toBe(revisions.at(-1));
    }
    // All of it would be 600 MB.
    expect(revisionsIn([...heard.values()].flat()).length * 10_000).toBeLessThan(30 * MB);
  });

  test("a refused create has ID -1, and watch 0 goes on after the client's last request", async () => {
    const { follower } = await roles();
    const stream = await connect(follower);
    expect((await stream.create(under("refusal/"))).watchId).toBe(0n);
    const refusal = await stream.create({ key: Buffer.from("b"), rangeEnd: Buffer.from("a") });
    expect(refusal).toMatchObject({ watchId: -1n, created: true, canceled: true });
    stream.end();
    const revisions = await putMany(follower, "refusal/a", 3, 1);
    expect(revisionsIn(await stream.until(reaches(revisions.at(-1))))).toEqual(revisions);
  });

  test("a follower that needs a snapshot gives each event once, in order", async () => {
    const { leader, follower } = await roles();
    const stream = await connect(follower);
    await stream.create(under("snapshot/"));
    const revisions = await putMany(follower, "snapshot/a", 3, 1);
    const installs = () => follower.log.split("installed a peer's state").length;
    const installsBefore = installs();

    const heal = isolate(follower);
    cluster.proxies.sever(follower.name);
    const others = cluster.members.filter((member) => member !== follower);
    revisions.push(...(await putMany(leader, "snapshot/a", 40, 1)));
    await outrunLog(others.map((member) => cluster.rpc(member)));
    revisions.push(...(await putMany(leader, "snapshot/a", 40, 1)));
    heal();
    await expect.poll(installs).toBeGreaterThan(installsBefore);
    revisions.push(...(await putMany(follower, "snapshot/a", 3, 1)));
    expect(revisionsIn(await stream.until(reaches(revisions.at(-1))))).toEqual(revisions);
  });

  test("a member that is cut off ends the streams that need a leader, and no others", async () => {
    const { follower } = await roles();
    const [needy, patient] = [
      await connect(follower, { hasleader: "true" }),
      await connect(follower),
    ];
    for (const stream of [needy, patient]) await stream.create(under("leaderless/"));
    const cutAt = performance.now();
    const heal = isolate(follower);
    const noLeader = { code: 14, details: "etcdserver: no leader" };
    await expect(needy.next()).rejects.toMatchObject(noLeader);
    expect(performance.now() - cutAt).toBeGreaterThan(2 * ELECTION_MS);
    const late = await connect(follower, { hasleader: "true" });
    await expect(late.create(under("leaderless/"))).rejects.toMatchObject(noLeader);

    heal();
    await roles();
    const revisions = await putMany(follower, "leaderless/a", 1, 1);
    expect(revisionsIn([await patient.next()])).toEqual(revisions);
  });
}
