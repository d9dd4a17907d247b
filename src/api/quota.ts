import { CommandKind } from "../member/entries.ts";
import type { Member } from "../member/member.ts";
import { whyFull } from "../member/space.ts";
import { etcdError } from "../wire/errors.ts";
import { AlarmAction, AlarmType } from "../wire/messages.ts";
import { codecs } from "../wire/schema.ts";

/** Runs `write` if there is room for it. Otherwise it raises NOSPACE and fails. */
export function withinQuota(
  member: Member,
  costBytes: number,
  write: () => Promise<Buffer>,
): Promise<Buffer> {
  const { applier, options } = member.replica;
  const reason = applier.state && whyFull(applier.state, costBytes, options.sizes);
  return reason === undefined ? write() : refuse(member, reason);
}

async function refuse(member: Member, reason: string): Promise<never> {
  const { applier, environment } = member.replica;
  if (applier.state?.alarms.isRaised(AlarmType.NOSPACE) !== true) {
    environment.logger.warn({ reason }, "raising the NOSPACE alarm");
    const alarm = { action: AlarmAction.ACTIVATE, memberID: member.id, alarm: AlarmType.NOSPACE };
    await member.propose(CommandKind.Alarm, codecs.AlarmRequest.encode(alarm), "member");
  }
  throw etcdError("noSpace");
}
