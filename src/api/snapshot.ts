import { saveBackup } from "../backup/save.ts";
import type { Cancel, Clock } from "../base/clock.ts";
import { Code, EtcdError } from "../wire/errors.ts";
import { countSize, nestedSize } from "../wire/protobuf.ts";
import { CLUSTER_VERSION } from "./context.ts";
import type { ApiContext } from "./context.ts";
import { UNREAD_MS, streamed } from "./service.ts";
import type { StreamHandler } from "./service.ts";

export function snapshotHandler({ member, clock }: ApiContext): StreamHandler {
  const handler = streamed(async function* () {
    for await (const { bytes, remainingBytes, revision } of saveBackup(member)) {
      const size =
        countSize(remainingBytes) + nestedSize(bytes.length) + nestedSize(CLUSTER_VERSION.length);
      const writer = member.headers.begin(revision, size);
      yield writer.count(2, remainingBytes).bytes(3, bytes).key(4, CLUSTER_VERSION).buffer;
    }
  });
  return impatient(handler, clock);
}

/** Ends a call whose responses have been backed up for `UNREAD_MS`. */
export function impatient({ open }: StreamHandler, clock: Clock): StreamHandler {
  return {
    kind: "stream",
    open(responses, call) {
      let cancelTimer: Cancel = () => {};
      const giveUp = (): void =>
        responses.end(new EtcdError(Code.DeadlineExceeded, "the client stopped reading"));
      const send = (message: Buffer): boolean => {
        const hasRoom = responses.send(message);
        if (!hasRoom) cancelTimer = clock.after(UNREAD_MS, giveUp);
        return hasRoom;
      };
      const conversation = open({ send, end: (error) => responses.end(error) }, call);
      return {
        ...conversation,
        onDrain() {
          cancelTimer();
          conversation.onDrain();
        },
        onClose() {
          cancelTimer();
          conversation.onClose();
        },
      };
    },
  };
}
