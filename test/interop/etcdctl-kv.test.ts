import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { credentials } from "@grpc/grpc-js";
import { expect, onTestFinished, test } from "vitest";
import { createAuthority } from "../support/certificates.ts";
import { startCluster, tempFolder } from "../support/cluster.ts";
import { etcdctl } from "../support/programs.ts";

test("etcdctl reads, writes and watches, and goes on after the leader is killed", async () => {
  const cluster = await startCluster();
  const ctl = (line: string, input?: string) =>
    etcdctl(cluster.endpoints, line.split(" "), { input });
  const watch = spawn("etcdctl", [
    `--endpoints=${cluster.endpoints.join()}`,
    "watch",
    "--prefix",
    "--rev=1",
    "app/",
  ]);
  onTestFinished(() => void watch.kill());
  let watched = "";
  watch.stdout.on("data", (chunk) => (watched += chunk));

  const round = async (name: string) => {
    const key = `app/${name}`;
    expect(await ctl(`put ${key} 1`)).toBe("OK\n");
    expect(await ctl("txn", `value("${key}") = "1"\n\nput ${key} 2\n\nput ${key} no\n\n`)).toBe(
      "SUCCESS\n\nOK\n",
    );
    const { header } = JSON.parse(await ctl(`get ${key} -w json`));
    expect(await ctl("get --prefix app/")).toBe(`${key}\n2\n`);
    expect(await ctl(`get ${key} --rev=${header.revision - 1}`)).toBe(`${key}\n1\n`);
    expect(await ctl(`del ${key}`)).toBe("1\n");
    await expect.poll(() => watched).toContain(`PUT\n${key}\n1\nPUT\n${key}\n2\nDELETE\n${key}\n`);
    expect(await ctl(`compaction ${header.revision}`)).toContain("compacted revision");
    await expect(ctl(`get ${key} --rev=${header.revision - 1}`)).rejects.toThrow(
      "required revision has been compacted",
    );
  };
  await round("before");
  await (await cluster.leader()).kill();
  await round("after");
  expect(watched.match(/^(PUT|DELETE)$/gm)).toHaveLength(6);
});

test("etcdctl inspects and changes the cluster", async () => {
  const cluster = await startCluster();
  const ctl = (line: string) => etcdctl(cluster.endpoints, line.split(" "));
  const json = async (line: string) => JSON.parse(await ctl(`${line} -w json`));
  await ctl("put k v");
  await cluster.expectAgreement();
  await expect
    .poll(() => ctl("member list"))
    .toMatch(/^(\w+, started, m\d, http:\S+, http:\S+, false\n){3}$/);
  expect(await json("endpoint health --cluster")).toMatchObject(Array(3).fill({ health: true }));
  expect(await json("endpoint status")).toMatchObject(
    Array(3).fill({ Status: { version: "3.7.1" } }),
  );
  expect(new Set((await ctl("endpoint hashkv")).match(/, \d+/g)).size).toBe(1);
  expect(await ctl("alarm list")).toBe("");

  const { followers } = await cluster.roles();
  expect(await ctl(`move-leader ${(await cluster.idOf(followers[0]!)).toString(16)}`)).toContain(
    "Leadership transferred",
  );
  expect(await cluster.leader()).toBe(followers[0]);

  const learner = await cluster.planMember();
  const ctlOld = (line: string) => etcdctl(cluster.endpoints.slice(0, 3), line.split(" "));
  const added = await ctlOld(`member add ${learner.name} --learner --peer-urls=${learner.peerUrl}`);
  const id = /Member +(\w+) added/.exec(added)![1]!;
  const settings = Object.fromEntries(
    [...added.matchAll(/^(ETCD_INITIAL_CLUSTER\w*)="(.*)"$/gm)].map(([, name, value]) => [
      name,
      value,
    ]),
  );
  learner.launch = { ...learner.launch, env: { ...learner.launch.env, ...settings } };
  await learner.restart();
  await expect.poll(() => ctlOld("member list")).toContain(`${id}, started, ${learner.name}`);
  expect(await ctlOld(`member promote ${id}`)).toContain("promoted");
  expect(
    await ctlOld(`member update ${id} --peer-urls=${learner.peerUrl},http://127.0.0.1:1`),
  ).toContain("updated");
  expect(await ctlOld(`member remove ${id}`)).toContain("removed");
  expect((await learner.exited).code).toBe(1);
});

test("etcdctl reaches one member by its https URL", async () => {
  const authority = await createAuthority(tempFolder());
  const { certFile, keyFile } = await authority.issue("member");
  const cluster = await startCluster({
    size: 1,
    credentials: credentials.createSsl(readFileSync(authority.caFile)),
    flags: [`--cert-file=${certFile}`, `--key-file=${keyFile}`],
  });
  expect(await etcdctl(cluster.endpoints, [`--cacert=${authority.caFile}`, "defrag"])).toContain(
    "Finished defragmenting",
  );
});
