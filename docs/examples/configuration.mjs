import { connect } from "quorate";

const client = connect({ endpoints: process.env.ENDPOINTS ?? "127.0.0.1:2379" });

// Read, then watch from the next revision. No change can fall between the two.
const { value, header } = await client.get("/config/mode");
console.log("mode is", value?.toString() ?? "default");
const changes = client.watch({ key: "/config/mode", fromRevision: header.revision + 1 });

// An operator does this, with etcdctl for example.
await client.put("/config/mode", "fast");
await client.delete("/config/mode");

for await (const event of changes) {
  console.log("mode is", event.type === "put" ? String(event.value) : "default");
  if (event.type === "delete") break;
}

await client.close();
