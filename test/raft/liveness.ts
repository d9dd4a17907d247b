/** What a cluster must achieve once its faults have healed. */
import { hasMajority, liveConfigurations } from "../../src/raft/membership.ts";
import type { Random } from "../support/random.ts";
import type { Host } from "./host.ts";
import { CALM, TIMEOUT, type World } from "./world.ts";

const BUDGET = 30 * TIMEOUT;
/** Longer than any delay or pause that the storm leaves behind. */
const AFTERMATH = 4 * TIMEOUT;

export function checkLiveness(world: World, random: Random): void {
  world.weather = CALM;
  for (const host of world.hosts) if (!host.up) world.restart(host);

  const outcasts = chooseOutcasts(world, random);
  isolate(world, outcasts, { canSend: random.chance(0.5) });
  if (outcasts.length > 0) world.mark("only a majority healed");
  pass(world, AFTERMATH);
  serveRequests(world, settle(world, outcasts), outcasts);

  world.cuts.clear();
  const leader = settle(world, []);
  serveRequests(world, leader, []);
  const { voters } = leader.raft.configuration;
  if (voters.length < 3) return;

  const follower = world.host(random.pick(voters.filter((id) => id !== leader.id)));
  const { term } = leader.raft;
  const deposesNobody = (what: string): void => {
    if (settle(world, []) !== leader || leader.raft.term !== term) {
      throw new Error(`${what} deposed the leader`);
    }
  };
  world.closeConnection(leader, follower);
  deposesNobody("a closed connection");
  isolate(world, [follower], { canSend: random.chance(0.5) });
  pass(world, 3 * TIMEOUT);
  world.cuts.clear();
  deposesNobody("a rejoin");
  world.crash(follower, { closeConnections: true });
  world.restart(follower);
  deposesNobody("a restart");

  leader.raft.propose(Buffer.from("in flight"));
  pass(world, random.below(5));
  world.crash(leader, { closeConnections: true });
  waitFor(world, "a failover", TIMEOUT, () =>
    world.running.some(({ raft }) => raft.isLeader && raft.committedInTerm),
  );
  world.mark(world.running.some(({ raft }) => raft.term > term + 1) ? "split vote" : "failover");
}

/** Members that every configuration still in some log can do without. */
function chooseOutcasts(world: World, random: Random): Host[] {
  const inPlay = world.hosts
    .flatMap(({ raft }) => liveConfigurations(raft.inspect().log))
    .filter(({ voters }) => voters.length > 0);
  const outcasts: Host[] = [];
  for (const host of random.shuffled(world.hosts)) {
    const stays = (id: bigint): boolean => id !== host.id && !outcasts.includes(world.host(id));
    if (inPlay.every((configuration) => hasMajority(configuration, stays))) outcasts.push(host);
  }
  return outcasts;
}

function isolate(world: World, hosts: Host[], { canSend }: { canSend: boolean }): void {
  world.cuts.clear();
  for (const host of hosts) {
    for (const peer of world.peersOf(host)) {
      world.cut(peer, host);
      if (!canSend) world.cut(host, peer);
    }
  }
}

/** Waits, with no new proposals, until one leader has had a quiet cluster for two timeouts. */
function settle(world: World, outcasts: Host[]): Host {
  let leader: Host | undefined;
  let term = 0;
  let since = world.now;
  waitFor(world, "a quiet cluster under one leader", BUDGET, () => {
    const leaders = world.running.filter(({ raft }) => raft.isLeader);
    leader = leaders.length === 1 ? leaders[0] : undefined;
    if (!leader || leader.raft.term !== term || !isQuiet(world, leader, outcasts)) {
      since = world.now;
    }
    term = leader?.raft.term ?? 0;
    return world.now - since >= 2 * TIMEOUT;
  });
  return leader!;
}

function isQuiet(world: World, leader: Host, outcasts: Host[]): boolean {
  const { role, log } = leader.raft.inspect();
  if (role.kind !== "leader" || role.transfer || role.reads.length > 0) return false;
  return membersOf(world, leader, outcasts).every(({ id, raft, state }) => {
    const flow = role.followers.get(id)?.flow;
    const drained = !flow || (flow.kind === "replicate" && flow.window.length === 0);
    return drained && raft.leader === leader.id && state.at.index === log.lastIndex;
  });
}

function serveRequests(world: World, leader: Host, outcasts: Host[]): void {
  const members = membersOf(world, leader, outcasts);
  const value = `calm at ${world.now}`;
  leader.raft.propose(Buffer.from(value));
  waitFor(world, "a write", TIMEOUT, () => members.every((it) => it.state.values.at(-1) === value));
  for (const host of members) {
    const id = BigInt(world.now) << 32n;
    host.raft.read(id);
    waitFor(world, "a read", TIMEOUT, () => host.reads.has(id));
  }
}

function membersOf(world: World, leader: Host, outcasts: Host[]): Host[] {
  const { voters, learners } = leader.raft.configuration;
  return [...voters, ...learners].map((id) => world.host(id)).filter((h) => !outcasts.includes(h));
}

function pass(world: World, steps: number): void {
  for (let i = 0; i < steps; i++) world.step();
}

function waitFor(world: World, what: string, steps: number, done: () => boolean): void {
  const deadline = world.now + steps;
  while (!done()) {
    if (world.now >= deadline) throw new Error(`waited in vain for ${what}`);
    world.step();
  }
}
