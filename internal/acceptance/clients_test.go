package acceptance

import (
	"example.com/breakwater/internal/testing/mcptest"
)

// openSession opens a legacy session that both instances have seen.
func (f *fleet) openSession() *mcptest.Client { return f.client.Open(mcptest.Legacy) }

// clientAt returns a client of a path on both instances.
func (f *fleet) clientAt(path string) *mcptest.Client {
	return f.client.At(f.a.base+path, f.b.base+path)
}

// bothClients returns a modern client and a legacy one.
func (f *fleet) bothClients() []*mcptest.Client { return []*mcptest.Client{f.client, f.openSession()} }

func toolNames(client *mcptest.Client) string {
	return client.Request("tools/list", `{}`).Result().Get("tools.#.name").Raw
}

// clientsOfEveryKind returns a client for each way in which a session is kept, with the prefix of its tools.
func (f *fleet) clientsOfEveryKind() map[*mcptest.Client]string {
	return map[*mcptest.Client]string{f.openSession(): "", f.client: "", f.clientAt("/mcp").Open(mcptest.Legacy): "docs__"}
}
