# Two instances on one Redis, behind nginx, at http://127.0.0.1:8080. docs/guide-team.md says how to start them.
name: breakwater-team

x-gateway: &gateway
  build: { context: ../.., dockerfile: infra/Dockerfile }
  restart: unless-stopped
  read_only: true
  mem_limit: 1g
  stop_grace_period: 40s
  env_file: [{ path: .env, required: false }]
  environment:
    BREAKWATER_CONFIG: /etc/breakwater/mcp.yaml
    BREAKWATER_REDIS_URL: redis://redis:6379
    BREAKWATER_TRUSTED_PROXIES: 172.29.80.2
  volumes: ["./config:/etc/breakwater:ro"]

services:
  # nginx looks a name up only when it loads its config, so the instances have fixed addresses.
  gateway-1:
    <<: *gateway
    networks: { default: { ipv4_address: 172.29.80.11 } }
  gateway-2:
    <<: *gateway
    networks: { default: { ipv4_address: 172.29.80.12 } }
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
  nginx:
    image: nginx:stable
    restart: unless-stopped
    depends_on: [gateway-1, gateway-2]
    ports: ["127.0.0.1:8080:8080"]
    networks: { default: { ipv4_address: 172.29.80.2 } }
    volumes: ["./nginx:/etc/nginx/conf.d:ro"]

networks:
  default:
    ipam: { config: [{ subnet: 172.29.80.0/24, ip_range: 172.29.80.128/25 }] }

volumes:
  redis:
