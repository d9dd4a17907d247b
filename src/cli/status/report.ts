// Turns the members' answers into rows, and into what is wrong in plain words.
import { formatId } from "../../membership/roster.ts";
import type { Member, StatusResponse } from "../../wire/messages.ts";
import { urlsOf } from "./survey.ts";
import type { Answer, Survey } from "./survey.ts";

/** This is the JSON output. A member that did not answer has no figures. */
export interface Report {
  readonly healthy: boolean;
  readonly clusterId: string | undefined;
  readonly members: readonly Row[];
  readonly problems: readonly string[];
}

export interface Row {
  readonly name: string;
  readonly id: string;
  readonly endpoint: string;
  readonly role: "leader" | "follower" | "learner" | "unreachable" | "unstarted";
  readonly term?: number;
  readonly revision?: number;
  /** Entries that some member knows to be committed, and this one has not applied. */
  readonly lag?: number;
  readonly sizeBytes?: number;
  readonly alarms: readonly string[];
}

const MAX_LAG = 5000;
/** Status lists alarms among its errors. That works with no leader, as the Alarm call does not. */
const ALARM = /^(?:memberID:\s*(\d+)\s+)?alarm:\s*(\w+)/;
const ALARM_ADVICE: Readonly<Record<string, string>> = {
  NOSPACE: "puts are refused; compact or raise the quota, then run `etcdctl alarm disarm`",
  CORRUPT: "the members' data differs; restore a backup, or replace the members that are wrong",
};

export function reportOn(survey: Survey): Report {
  const { clusterId, members, failures } = survey;
  const answers = survey.answers.filter(({ status }) => status.header?.clusterId === clusterId);
  const answerOf = ({ ID }: Member): Answer | undefined =>
    answers.find(({ status }) => status.header?.memberId === ID);
  const statuses = answers.map(({ status }) => status);
  const alarms = alarmsIn(statuses);
  const commitIndex = Math.max(...statuses.map(({ raftIndex }) => Number(raftIndex)));

  const rows: Row[] = [];
  const problems = members.length > 0 ? clusterProblems(members, answerOf) : [];
  if (members.length === 0 && answers.length > 0) {
    problems.push("no endpoint listed the members; name a running voter");
  }
  for (const member of members.toSorted((a, b) => a.name.localeCompare(b.name, "en"))) {
    const answer = answerOf(member);
    const own = alarms.filter(({ id }) => id === member.ID).map(({ alarm }) => alarm);
    const row = rowOf(member, answer, own, commitIndex);
    rows.push(row);
    const found = answer ? ailments(answer, row) : [absence(member, survey)];
    problems.push(...found.map((problem) => `${row.name || row.id} ${problem}`));
  }
  for (const alarm of new Set(alarms.map((raised) => raised.alarm))) {
    problems.push(`the ${alarm} alarm is raised: ${ALARM_ADVICE[alarm] ?? "see the logs"}`);
  }
  for (const { url, status } of survey.answers) {
    const isListed = members.some(({ ID }) => ID === status.header?.memberId);
    if (status.header?.clusterId !== clusterId) problems.push(`${url} belongs to another cluster`);
    else if (!isListed && members.length > 0) problems.push(`${url} is no longer a member`);
  }
  const explained = members.filter((member) => !answerOf(member)).flatMap(urlsOf);
  for (const { url, reason } of failures) {
    if (!explained.includes(url)) problems.push(`${url}: ${reason}`);
  }
  return {
    healthy: problems.length === 0,
    clusterId: clusterId === undefined ? undefined : formatId(clusterId),
    members: rows,
    problems,
  };
}

function rowOf(member: Member, answer: Answer | undefined, alarms: string[], commit: number): Row {
  const who = { name: member.name, id: formatId(member.ID) };
  if (answer === undefined) {
    const [endpoint = ""] = urlsOf(member);
    return { ...who, endpoint, role: endpoint === "" ? "unstarted" : "unreachable", alarms };
  }
  const { url, status } = answer;
  return {
    ...who,
    endpoint: url,
    role: status.leader === member.ID ? "leader" : member.isLearner ? "learner" : "follower",
    term: Number(status.raftTerm),
    revision: Number(status.header?.revision),
    lag: Math.max(0, commit - Number(status.raftAppliedIndex)),
    sizeBytes: Number(status.dbSize),
    alarms,
  };
}

function clusterProblems(
  members: readonly Member[],
  answerOf: (member: Member) => Answer | undefined,
): string[] {
  const voters = members.filter(({ isLearner }) => !isLearner);
  const answering = voters.filter(answerOf).length;
  const majority = Math.floor(voters.length / 2) + 1;
  if (answering >= majority) return [];
  return [`only ${answering} of ${voters.length} voters answered, and writes need ${majority}`];
}

function ailments({ status, readFailure }: Answer, { lag = 0 }: Row): string[] {
  const found = status.errors
    .filter((error) => !ALARM.test(error) && !error.endsWith("no leader"))
    .map((error) => `reports: ${error}`);
  if (status.leader === 0n) found.push("has no leader: it cannot reach a majority of its peers");
  if (readFailure !== undefined) found.push(`cannot serve a linearizable read: ${readFailure}`);
  if (lag > MAX_LAG) found.push(`is ${lag} entries behind`);
  return found;
}

function absence(member: Member, { failures }: Survey): string {
  const urls = urlsOf(member);
  if (urls.length === 0) return "was added, but has not started; start it, or remove it";
  const failure = failures.find(({ url }) => urls.includes(url));
  return failure === undefined
    ? `advertises ${urls.join()}, where another member answers; set --advertise-client-urls`
    : `did not answer: ${failure.reason}`;
}

function alarmsIn(statuses: readonly StatusResponse[]): { id: bigint; alarm: string }[] {
  return [...new Set(statuses.flatMap(({ errors }) => errors))].flatMap((error) => {
    const [, id = "0", alarm] = ALARM.exec(error) ?? [];
    return alarm === undefined ? [] : [{ id: BigInt(id), alarm }];
  });
}
