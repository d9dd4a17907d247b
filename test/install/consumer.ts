// A user's program. It is compiled and run outside the checkout, against the installed package.
import { compare, connect, op } from "quorate";
import type { Client, WatchEvent } from "quorate";

const client: Client = connect({ endpoints: process.argv.slice(2) });
const { header } = await client.put("greeting", "hello");
const { succeeded } = await client.txn({
  when: [compare("greeting", "value", "=", "hello")],
  success: [op.put("greeting", "again")],
});
const events: WatchEvent[] = [];
for await (const event of client.watch({ key: "greeting", fromRevision: header.revision })) {
  if (events.push(event) === 2) break;
}
// @ts-expect-error The types are real, so a number is no key.
const refusal: unknown = await client.get(1).catch((error: unknown) => error);
const { kv } = await client.get("greeting");
console.log(`${succeeded} ${events.length} ${kv?.version} ${refusal instanceof TypeError}`);
await client.close();
