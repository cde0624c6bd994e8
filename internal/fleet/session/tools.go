package session

const noteOwnTools = "tools:" // + upstream

// ToolsChanged notes, in a session on /mcp, that an upstream has changed its tools in that session.
func ToolsChanged(upstream string) Notes { return Notes{noteOwnTools + upstream: "1"} }
