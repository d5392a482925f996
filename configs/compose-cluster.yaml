# Each node of the profile "cluster" in docker-compose.yml, which sets the variables.

cluster:
  node: ${NODE:-a}
  listen: ${NODE_ADDRESS:-node-a:6222}
  peers: [node-a:6222, node-b:6222, node-c:6222]
  secret: ${CLUSTER_SECRET}
