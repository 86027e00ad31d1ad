# One broker, two workers and the gateway, reachable from this machine only.
#   docker compose -f deploy/compose.yaml up --build --wait
#   docker compose -f deploy/compose.yaml logs gateway    # prints the tokens
name: streamrank

x-streamrank: &streamrank
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  # Time for a last checkpoint.
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8090/readyz')"]
    interval: 5s
    timeout: 5s
    start_period: 10m

services:
  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      # A topic that a producer causes to exist would forget its events after a week.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # The only copy of a record must be on disk before it is acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      timeout: 20s
      start_period: 2m

  # A worker serves HTTP only for its probes and metrics.
  worker:
    <<: *streamrank
    command: [run, --partitions, "4"]
    deploy:
      replicas: 2
    environment:
      STREAMRANK_LOG: kafka://kafka:19092
      STREAMRANK_READER_TOKEN:
    depends_on:
      kafka:
        condition: service_healthy

  gateway:
    <<: *streamrank
    command: [gateway]
    ports: ["127.0.0.1:8090:8090"]
    environment:
      STREAMRANK_LOG: kafka://kafka:19092
      # Docker makes every local client look like one address. Remove this if you publish the port further.
      STREAMRANK_RATE_LIMIT: 0
      # From your shell or deploy/.env. With none set, the gateway makes new ones at each start.
      STREAMRANK_READER_TOKEN:
      STREAMRANK_VOTER_TOKEN:
      STREAMRANK_ADMIN_TOKEN:
    depends_on:
      worker:
        condition: service_healthy

volumes:
  kafka:
