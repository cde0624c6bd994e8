# The image that you have built from infra/Dockerfile, with its tag. Required.
image: ""
imagePullSecrets: []
replicas: 2

# The address at which clients reach the gateway, such as https://mcp.example.com.
publicUrl: ""

# The config file. It needs callers, sso or jwt. Write a secret in it as ${NAME}, and give NAME below.
config:
  mcpServers: {}

# Secret variables. BREAKWATER_REDIS_URL is required, and usually BREAKWATER_SECRET_KEY and BREAKWATER_ADMIN_TOKEN are too.
# Either name an existing Secret that has them, or give them under secrets, from which the chart makes a Secret.
existingSecret: ""
secrets: {}
# Other variables, such as BREAKWATER_TRUSTED_PROXIES or BREAKWATER_REDIS_MODE.
env: {}

# After SIGTERM a pod keeps serving for shutdownDelaySeconds, while the Service stops using it. Its calls then get drainSeconds to finish.
shutdownDelaySeconds: 10
drainSeconds: 30

# With a port here, the admin API, the metrics and the dashboard move to it, and the ingress no longer reaches them.
adminPort: null

resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 1Gi }
podAnnotations: {}
serviceAccountName: ""

# The host is that of publicUrl. The controller must not buffer responses, and has to allow calls of 30 minutes and bodies of 16 MiB.
ingress:
  enabled: false
  className: ""
  tlsSecret: ""
  annotations: {}

# For the Prometheus operator. It needs BREAKWATER_VIEWER_TOKEN among the secrets.
serviceMonitor:
  enabled: false
  labels: {}

# stdio servers. Each gets a deployment of its own, and an entry in the config. They need BREAKWATER_BRIDGE_TOKEN among the secrets.
bridges: {}
#  files:
#    image: example/files-server:1   # has the server, and the gateway's binary as /breakwater
#    command: [mcp-server-filesystem, /srv/docs]
#    env: {}
#    existingSecret: ""              # more variables, for this server alone
#    resources: {}
#    volumes: []
#    volumeMounts: []
