package catalogue

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/tidwall/gjson"
)

// Approval is the tools that an operator has accepted, as they were defined at that time.
type Approval struct {
	// Digest is the digest of the approved listing, or "" if nothing has been approved.
	Digest string
	Tools  string
}

// Change is a tool that differs from what was approved.
type Change struct {
	Name string `json:"name"`
	// Approved is absent for a new tool.
	Approved json.RawMessage `json:"approved,omitempty"`
	Current  json.RawMessage `json:"current"`
}

// Approval returns the approval of the tools that the catalogue has now.
func (c *Catalogue) Approval() Approval { return Approval{c.Digests[Tools], c.Lists[Tools]} }

// pinned returns the catalogue with only the tools that are unchanged since the approval, in their approved text.
func (c *Catalogue) pinned(a Approval) *Catalogue {
	approved := New(Server{}, "", map[Kind]string{Tools: a.Tools})
	var kept []string
	var pending []Change
	for _, tool := range c.Entries(Tools) {
		was := approved.Find(Tools, tool.Name)
		if was == tool.Raw || was != "" && canonical(was) == canonical(tool.Raw) {
			kept = append(kept, was)
		} else {
			pending = append(pending, Change{tool.Name, json.RawMessage(was), json.RawMessage(tool.Raw)})
		}
	}
	lists := map[Kind]string{}
	maps.Copy(lists, c.Lists)
	lists[Tools] = "[" + strings.Join(kept, ",") + "]"
	offered := New(c.Server, c.Handshake, lists)
	offered.Pending = pending
	return offered
}

// canonical ignores the order of keys, which some servers change with each start.
func canonical(tool string) string { return gjson.Get(tool, `@pretty:{"sortKeys":true}|@ugly`).Raw }
