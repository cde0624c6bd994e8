# Every part of the chart, for its lint and its test.
image: breakwater:test
publicUrl: https://mcp.example.com
shutdownDelaySeconds: 1
adminPort: 9090
config:
  callers:
    ci: { key: "${CI_KEY}" }
  mcpServers:
    files: { call_timeout: 1m }
secrets:
  BREAKWATER_REDIS_URL: redis://redis:6379
  BREAKWATER_VIEWER_TOKEN: viewer
  BREAKWATER_BRIDGE_TOKEN: token-of-the-bridge
  CI_KEY: "a-key:with#signs,$&and\"quotes\""
env: { BREAKWATER_TRUSTED_PROXIES: 10.0.0.0/8, BREAKWATER_MAX_BUFFERED: 268435456 }
ingress: { enabled: true, className: nginx, tlsSecret: mcp-tls }
serviceMonitor: { enabled: true, labels: { release: prometheus } }
bridges:
  files:
    image: files:test
    command: [stdioserver]
