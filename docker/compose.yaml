# docker compose -f docker/compose.yaml up -d --scale worker=4
# docker compose -f docker/compose.yaml run --rm client \
#     compress /data/big.h5 --out /data/coreset.npz --scheduler tcp://scheduler:8786
name: lmsstream

x-node: &node
  image: lmsstream
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  volumes:
    - data:/data

services:
  scheduler:
    <<: *node
    entrypoint: [dask, scheduler]
    command: [--host, scheduler, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    ports:
      - "127.0.0.1:8786:8786" # whoever reaches a scheduler can run code on its workers

  worker:
    <<: *node
    entrypoint: [dask, worker]
    command: ["tcp://scheduler:8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    depends_on: [scheduler]
    restart: on-failure
    deploy:
      replicas: 2

  client:
    <<: *node
    hostname: client # so that --append knows a file in /data from one run to the next
    profiles: [client]
    depends_on: [scheduler, worker]

volumes:
  data:
