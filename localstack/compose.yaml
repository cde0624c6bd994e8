# Both functions, the API and the schedule on LocalStack, beside a plain Redis:
#   make package ARCH=amd64 && ARCH=amd64 docker compose -f localstack/compose.yaml up
name: breakwater

services:
  redis:
    image: redis:7
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 1s

  localstack:
    # Later images need LOCALSTACK_AUTH_TOKEN.
    image: localstack/localstack:${LOCALSTACK_VERSION:-4.14.0}
    depends_on:
      redis: { condition: service_healthy }
    ports: ["127.0.0.1:4566:4566"]
    environment:
      ARCH: ${ARCH:-amd64}
      LOCALSTACK_AUTH_TOKEN:
      # LocalStack starts each function in its own container, which has to reach Redis.
      LAMBDA_DOCKER_NETWORK: breakwater
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - ./setup.sh:/etc/localstack/init/ready.d/setup.sh:ro
      - ${CONFIG:-./config.yaml}:/breakwater/config:ro
      - ../dist:/breakwater/dist:ro

networks:
  default:
    name: breakwater
