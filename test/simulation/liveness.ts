// What a cluster must achieve once its faults have healed.
import { Violation } from "../history/history.ts";
import type { Cluster } from "./cluster.ts";
import type { Machine } from "./machine.ts";

export const stateOf = (machine?: Machine) => machine?.run?.member?.replica.applier.state;

/** Every member follows one leader, has applied its whole log to equal states, and waits for nothing. */
export function isSettled(cluster: Cluster): boolean {
  const lead = cluster.leader?.member.replica;
  if (!lead || lead.raft.transferring) return false;
  return cluster.members.every(({ run }) => {
    if (!run?.member) return false;
    const { raft, applier, proposer } = run.member.replica;
    return (
      raft.leader === lead.raft.id &&
      applier.applied.index === lead.raft.lastIndex &&
      applier.state !== undefined &&
      applier.state.backend.digest === lead.applier.state?.backend.digest &&
      proposer.waitingCommands === 0
    );
  });
}

/** Resolves with the leader. */
export async function settle(cluster: Cluster): Promise<Machine> {
  await cluster.until("the members to converge", () => isSettled(cluster));
  return cluster.leader!;
}

export async function outliveLeases(cluster: Cluster): Promise<void> {
  await cluster.until("every lease to end", () => stateOf(cluster.leader)?.leases.all.size === 0);
}

/** Small mishaps must cost a calm cluster nothing. It needs three voters. */
export async function checkComposure(cluster: Cluster): Promise<void> {
  const { random, network } = cluster;
  const { electionMs } = cluster.settings.member;
  const leader = await settle(cluster);
  const { raft } = leader.member.replica;
  const { term } = raft;
  const follower = random.pick(cluster.voters.filter((machine) => machine !== leader));

  follower.run!.port.disconnect(raft.id);
  await cluster.sleep(electionMs / 2);
  cluster.isolate(follower);
  await cluster.sleep(2 * electionMs);
  network.heal();
  await settle(cluster);
  await cluster.sleep(electionMs);
  if (!raft.isLeader || raft.term !== term) throw new Violation("a rejoin deposed the leader");

  const put = { key: Buffer.from("\x7funwatched") };
  const write = cluster.ask(follower, "Put", put, electionMs).catch((error: Error) => {
    throw new Violation("a write did not ride through a failover", error.message);
  });
  await cluster.sleep(random.next() * 4);
  leader.kill();
  await write;
  cluster.mark("a write rode through a failover");
}
