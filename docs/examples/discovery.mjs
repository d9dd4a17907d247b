import { connect } from "quorate";

const client = connect({ endpoints: process.env.ENDPOINTS ?? "127.0.0.1:2379" });

// Each instance registers under a lease. If it dies, its key goes within the TTL.
async function register(address) {
  const lease = await client.lease({ ttl: 10 });
  await client.put(`/services/api/${address}`, address, { lease });
  return lease;
}

const first = await register("10.0.0.1:8080");
await register("10.0.0.2:8080");

// A caller keeps a view of the prefix, and reads it from memory.
const instances = await client.view({ prefix: "/services/api/" });
for await (const view of instances) {
  console.log(view.list().map(({ value }) => String(value)));
  if (view.size === 1) break;
  await first.revoke();
}

await client.close();
