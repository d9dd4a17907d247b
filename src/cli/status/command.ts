// `quorate status`. survey.ts asks the members, report.ts judges their answers, print.ts shows them.
import { setTimeout as sleep } from "node:timers/promises";
import { OperatorError } from "../../base/operator-error.ts";
import type { Credentials } from "../../client/login.ts";
import { defineCommand } from "../command.ts";
import type { Command } from "../command.ts";
import { diallingTls, endpointsOf } from "../dialling.ts";
import { flag } from "../flags.ts";
import type { Values } from "../flags.ts";
import { boolean, duration, oneOf, path, text } from "../formats.ts";
import type { Format } from "../formats.ts";
import { openLogger } from "../logging.ts";
import { asJson, asTable } from "./print.ts";
import { reportOn } from "./report.ts";
import { Surveyor } from "./survey.ts";

const HOUR_MS = 3_600_000;
const CLEAR_SCREEN = "\x1b[H\x1b[J";

const wait: Format<number> = {
  ...duration,
  expected: "a duration from 1ms to 1h, such as 500ms or 5s",
  parse(value) {
    const ms = duration.parse(value) ?? 0;
    return ms >= 1 && ms <= HOUR_MS ? ms : undefined;
  },
};

const flags = {
  endpoints: flag(text, "127.0.0.1:2379", "One or more members. The rest are found through them"),
  "write-out": {
    ...flag(oneOf("table", "simple", "json"), "table", "The output's form"),
    aliases: ["w"],
  },
  watch: flag(boolean, "false", "Ask again and again, until Ctrl-C"),
  interval: flag(wait, "1s", "The pause between rounds of --watch"),
  cacert: flag(path, "", "The CAs of the members' certificates"),
  cert: flag(path, "", "The certificate to show to members"),
  key: flag(path, "", "Its key"),
  "insecure-skip-tls-verify": flag(boolean, "false", "Accept any certificate from a member"),
  user: flag(text, "", "name:password, or a name to go with --password"),
  password: flag(text, "", "The user's password"),
  "dial-timeout": flag(wait, "2s", "How long a member may be silent"),
  "command-timeout": flag(wait, "5s", "How long each question may take"),
};

export const command: Command = defineCommand({
  flags,
  variablePrefix: "ETCDCTL",
  async run(values) {
    const surveyor = surveyorFor(values);
    const isJson = values["write-out"] === "json";
    const redraws = values.watch && !isJson && process.stdout.isTTY;
    // The reader has gone, as `head` does.
    process.stdout.on("error", () => process.exit());
    for (;;) {
      const report = reportOn(await surveyor.survey());
      process.exitCode = report.healthy ? 0 : 1;
      console.log((redraws ? CLEAR_SCREEN : "") + (isJson ? asJson(report) : asTable(report)));
      if (!values.watch) return surveyor.close();
      if (!isJson) console.log();
      await sleep(values.interval);
    }
  },
});

function surveyorFor(values: Values<typeof flags>): Surveyor {
  const tls = diallingTls(values, openLogger("warn"));
  return new Surveyor(endpointsOf(values.endpoints, tls !== undefined), {
    tls,
    auth: credentialsOf(values.user, values.password),
    timeoutMs: values["command-timeout"],
    silenceMs: values["dial-timeout"],
  });
}

function credentialsOf(user: string, password: string): Credentials | undefined {
  if (user === "") return undefined;
  if (password !== "") return { username: user, password };
  const colon = user.indexOf(":");
  if (colon < 0) throw new OperatorError("--user needs a password: name:password, or --password");
  return { username: user.slice(0, colon), password: user.slice(colon + 1) };
}
