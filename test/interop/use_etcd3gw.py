"""Uses etcd3gw on the member at the given port, and prints what it saw as JSON."""

import json
import sys

from etcd3gw.client import Etcd3Client

client = Etcd3Client(host="127.0.0.1", port=int(sys.argv[1]), api_path="/v3/")
seen = {"version": client.status()["version"], "members": len(client.members())}

seen["create"] = [client.create("py/key", "1"), client.create("py/key", "2")]
seen["replace"] = [client.replace("py/key", "1", "3"), client.replace("py/key", "1", "4")]
seen["list"] = [value.decode() for value, _ in client.get_prefix("py/")]
seen["delete"] = [client.delete("py/key"), client.delete("py/key")]

events, stop_watching = client.watch_prefix("leased/", start_revision=1)
lease = client.lease(ttl=60)
client.put("leased/key", "value", lease=lease)
seen["lease"] = [lease.refresh(), 0 < lease.ttl() <= 60, [key.decode() for key in lease.keys()]]
lease.revoke()
seen["events"] = [next(events).get("type", "PUT") for _ in range(2)]
stop_watching()

first, second = client.lock("job"), client.lock("job")
seen["lock"] = [first.acquire(), second.acquire(), first.release(), second.acquire()]

print(json.dumps(seen))
