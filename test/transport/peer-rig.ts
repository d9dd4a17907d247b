// Members that are nothing but a network and a record of what it told them.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import type { AddressInfo, Socket } from "node:net";
import { expect, onTestFinished } from "vitest";
import type { PeerHost } from "../../src/member/peer-network.ts";
import { Traffic } from "../../src/transport/metrics/traffic.ts";
import { openPeerNetwork } from "../../src/transport/peer-network.ts";
import type { PeerNetworkOptions } from "../../src/transport/peer-network.ts";
import { anyPort, bytes, eventually, MiB, recordingLogger } from "./rig.ts";

export type Peer = Awaited<ReturnType<typeof startPeer>>;

export async function startPeer(
  id: bigint,
  options: Partial<PeerNetworkOptions> = {},
  host: Partial<PeerHost> = {},
) {
  const logger = recordingLogger();
  const traffic = new Traffic();
  const network = await openPeerNetwork({
    listenUrls: [anyPort],
    maxFrameBytes: 4 * MiB,
    name: `m${id}`,
    logger,
    traffic,
    ...options,
  });
  onTestFinished(() => network.close());
  const events: string[] = [];
  const frames: Buffer[] = [];
  const greetedBy: bigint[] = [];
  network.start({
    greet: () => bytes(`${id}`),
    answerGreeting(greeting) {
      greetedBy.push(BigInt(greeting.toString()));
      return { reply: bytes("welcome"), peer: greetedBy.at(-1) };
    },
    acceptReply: (_, reply) => reply.toString() === "welcome",
    onConnected: (peer) => events.push(`connected ${peer}`),
    onClosed: (peer) => events.push(`closed ${peer}`),
    onFrame: (_, frame) => frames.push(frame),
    async *serve(request) {
      yield request;
    },
    ...host,
  });
  const [url] = network.urls;
  const peerUrls = network.urls.map(({ origin }) => origin);
  return { id, url, peerUrls, network, traffic, events, frames, greetedBy, log: logger.lines };
}

export async function link(from: Peer, to: Peer, peerUrls = to.peerUrls) {
  from.network.setPeers([{ id: to.id, peerUrls }]);
  await eventually(() => expect(from.events).toContain(`connected ${to.id}`));
}

export async function collect(chunks: AsyncIterable<Buffer>) {
  const all: Buffer[] = [];
  for await (const chunk of chunks) all.push(chunk);
  return all;
}

/** A TCP relay in front of a port, which can imitate a frozen or a killed process. */
export async function relay(target: URL) {
  const sockets: Socket[] = [];
  const passed: Buffer[] = [];
  let frozen = false;
  const server = createServer((near) => {
    const far = connect(Number(target.port), target.hostname);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.push(from.on("error", () => {}));
      from.on("close", () => frozen || to.destroy());
      from.on("data", (data) => (frozen ? from.pause() : passed.push(data) && to.write(data)));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const kill = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  onTestFinished(kill);
  const peerUrls = [`http://127.0.0.1:${(server.address() as AddressInfo).port}`];
  return { peerUrls, passed, kill, freeze: () => void (frozen = true) };
}
