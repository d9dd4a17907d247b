import { expect, vi } from "vitest";
import { MiB } from "../../src/base/bytes.ts";
import { CommandKind } from "../../src/member/entries.ts";
import { requestTimeoutMs } from "../../src/member/environment.ts";
import { Member } from "../../src/member/member.ts";
import { MAX_WAITING_BYTES } from "../../src/member/proposer.ts";
import { codecs } from "../../src/wire/schema.ts";
import { settle } from "../simulation/liveness.ts";
import { scenario } from "../simulation/scenario.ts";

scenario(
  "a member that restarts into an outage and a flood still announces its new client URLs",
  { seeds: 1 },
  async (cluster, leader, follower) => {
    const clientUrls = ["http://moved:2379"];
    follower.kill();
    cluster.isolate(follower);
    const start = Member.start.bind(Member);
    vi.spyOn(Member, "start").mockImplementationOnce((environment, options, boot) =>
      start(environment, { ...options, clientUrls }, boot),
    );
    follower.start();
    await cluster.until("it to start", () => follower.isUp);

    // The flood fills the queue from before the first announcement times out until after.
    const { member } = follower;
    const timeoutMs = requestTimeoutMs(member.replica.options);
    await cluster.sleep(timeoutMs / 2);
    const request = codecs.PutRequest.encode({ key: Buffer.of(1), value: Buffer.alloc(MiB) });
    await Promise.allSettled(
      Array.from({ length: MAX_WAITING_BYTES / MiB }, () =>
        member.propose(CommandKind.Put, request),
      ),
    );

    cluster.network.heal();
    await settle(cluster);
    const { members } = await cluster.ask(leader, "MemberList", { linearizable: true });
    expect(members.find(({ ID }) => ID === member.id)!.clientURLs).toEqual(clientUrls);
  },
);
