callers:
  local: { key: localstack-caller }
defaults:
  auto_recover: true
# The functions run in containers, so an upstream's url cannot be on localhost.
mcpServers: {}
