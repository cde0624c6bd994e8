# Both instances read this again within 30 s of a change. Variables come from the .env file beside compose.yaml.
callers:
  team: { key: "${TEAM_KEY}" }
mcpServers: {}
