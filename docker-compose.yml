# Three members. Clients on this machine reach them at 127.0.0.1:2379, :2381 and :2383.
name: quorate

x-member: &member
  build: .
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  environment:
    ETCD_DATA_DIR: /var/lib/quorate
    ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
    ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
    ETCD_INITIAL_CLUSTER: m1=http://m1:2380,m2=http://m2:2380,m3=http://m3:2380
  healthcheck:
    test:
      - CMD
      - node
      - --eval
      - 'fetch("http://127.0.0.1:2379/readyz").then((reply) => process.exit(reply.ok ? 0 : 1))'
    interval: 10s
    timeout: 5s
    start_period: 30s

services:
  m1:
    <<: *member
    command: quorate --name=m1 --advertise-client-urls=http://127.0.0.1:2379
    ports: ["127.0.0.1:2379:2379"]
    volumes: ["m1:/var/lib/quorate"]
  m2:
    <<: *member
    command: quorate --name=m2 --advertise-client-urls=http://127.0.0.1:2381
    ports: ["127.0.0.1:2381:2379"]
    volumes: ["m2:/var/lib/quorate"]
  m3:
    <<: *member
    command: quorate --name=m3 --advertise-client-urls=http://127.0.0.1:2383
    ports: ["127.0.0.1:2383:2379"]
    volumes: ["m3:/var/lib/quorate"]

volumes:
  m1:
  m2:
  m3:
