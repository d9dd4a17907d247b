# A member's configuration, in the shape that etcd's users write.
name: "007"
data-dir: /var/lib/etcd
wal-dir:
snapshot-count: 10000
heartbeat-interval: 50
listen-client-urls: https://10.0.0.1:2379,https://127.0.0.1:2379
initial-cluster: 007=https://10.0.0.1:2380,008=https://10.0.0.2:2380
proxy: off
enable-grpc-gateway: no
watch-progress-notify-interval: 5000000000
log-outputs: [stdout]
client-transport-security:
  cert-file: server.crt
  client-cert-auth: true
  auto-tls: false
peer-transport-security:
  cert-file: peer.crt
  client-cert-auth: true
  allowed-cn:
    - first
    - second
