import { connect, op } from "quorate";

const client = connect({ endpoints: process.env.ENDPOINTS ?? "127.0.0.1:2379" });

async function runScheduler(name) {
  const leadership = await client.election("/scheduler").campaign(name, { ttl: 10 });
  // `leadership.signal` aborts if the lead is lost. The guard stops a write that is already late.
  const { succeeded } = await client.txn(
    { when: [leadership.guard], success: [op.put("/jobs/owner", name)] },
    { signal: leadership.signal },
  );
  if (succeeded) console.log(`${name} leads`);
  await leadership.resign();
}

// These would be two processes. They lead one after the other.
await Promise.all([runScheduler("a"), runScheduler("b")]);

await client.close();
