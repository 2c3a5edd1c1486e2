# Three nodes on one machine, for clients on that machine. `make up` builds the image and starts them.
x-node: &node
  image: ${HOLDFAST_IMAGE:-holdfast}
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Docker resolves the nodes' names. A stopped node's name must not be looked up anywhere else.
  dns: 127.0.0.1
  dns_search: .
  healthcheck:
    # A linearizable read: it passes while this node is in touch with a majority.
    test: [CMD, /usr/bin/holdfast, settings, show, --servers, "127.0.0.1:7400", --timeout, 4s]
    interval: 5s
    timeout: 5s
    start_period: 30s

services:
  n1:
    <<: *node
    ports: ["127.0.0.1:7400:7400"]
    volumes: ["n1:/var/lib/holdfast", "./n1.toml:/etc/holdfast/holdfast.toml:ro"]
  n2:
    <<: *node
    ports: ["127.0.0.1:7410:7400"]
    volumes: ["n2:/var/lib/holdfast", "./n2.toml:/etc/holdfast/holdfast.toml:ro"]
  n3:
    <<: *node
    ports: ["127.0.0.1:7420:7400"]
    volumes: ["n3:/var/lib/holdfast", "./n3.toml:/etc/holdfast/holdfast.toml:ro"]

volumes:
  n1:
  n2:
  n3:
