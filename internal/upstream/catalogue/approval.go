package catalogue

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/protocol/wire"
)

// Approval is the tools and instructions that an operator has accepted, as they were at that time.
type Approval struct {
	// Digest is the digest of Tools, or "" if nothing has been approved.
	Digest string
	// Tools is a JSON array. If the upstream has instructions, they follow the tools as a string. No listing can hold a
	// string, and a build that does not pin instructions skips it, yet keeps it in backups and drops it with the approval.
	Tools string
}

// Change is a tool that differs from what was approved, or the instructions if they do.
type Change struct {
	Name string `json:"name"`
	// Approved is absent for a new tool.
	Approved json.RawMessage `json:"approved,omitempty"`
	Current  json.RawMessage `json:"current"`
}

// InstructionsName is the name of a Change to the instructions. Its texts are objects with the one member "instructions".
const InstructionsName = "(instructions)"

// IsInstructions reports whether the change is to the instructions. A tool may be called InstructionsName too, but its definition has a "name" member.
func (c Change) IsInstructions() bool {
	return c.Name == InstructionsName && !gjson.GetBytes(c.Current, "name").Exists()
}

// Approval returns the approval of the tools and instructions that the catalogue has now.
func (c *Catalogue) Approval() Approval {
	c.approvalOnce.Do(func() {
		c.approval = Approval{c.Digests[Tools], c.Lists[Tools]}
		if instructions := c.Instructions(); instructions != "" {
			start := strings.TrimSuffix(string(c.List(Tools)), "]")
			if start != "[" {
				start += ","
			}
			text := start + wire.Quote(instructions) + "]"
			c.approval = Approval{digestOf(text), text}
		}
	})
	return c.approval
}

// instructions returns the approved instructions, or "".
func (a Approval) instructions() (text string) {
	for _, item := range gjson.Parse(a.Tools).ForEach {
		text = item.Str
	}
	return text
}

// pinned returns the catalogue with only what is unchanged since the approval, and the tools in their approved text.
func (c *Catalogue) pinned(a Approval) *Catalogue {
	approved := &Catalogue{Lists: map[Kind]string{Tools: a.Tools}}
	var kept []string
	var pending []Change
	for _, tool := range c.Entries(Tools) {
		was := approved.Find(Tools, tool.Name)
		if sameDefinition(was, tool.Raw) {
			kept = append(kept, was)
		} else {
			pending = append(pending, Change{tool.Name, json.RawMessage(was), json.RawMessage(tool.Raw)})
		}
	}
	handshake := c.Handshake
	if was, is := a.instructions(), c.Instructions(); is != "" && is != was {
		handshake = WithInstructions(handshake, "")
		pending = append(pending, Change{InstructionsName, instructionsObject(was), instructionsObject(is)})
	}
	offered := New(c.Server, handshake, c.listsWithTools(kept))
	offered.Pending = pending
	return offered
}

// sameDefinition compares a tool with its approved definition, which is "" if there is none.
func sameDefinition(approved, current string) bool {
	if approved == current {
		return true
	}
	return approved != "" && canonical(approved) == canonical(current)
}

// canonical ignores the order of keys, which some servers change with each start.
func canonical(tool string) string { return gjson.Get(tool, `@pretty:{"sortKeys":true}|@ugly`).Raw }

const instructionsKey = "instructions"

func instructionsObject(text string) json.RawMessage {
	if text == "" {
		return nil
	}
	return json.RawMessage(wire.Object(instructionsKey, text))
}

// Instructions returns the advice for models that the upstream gives in its handshake, or "".
func (c *Catalogue) Instructions() string { return gjson.Get(c.Handshake, instructionsKey).Str }

// WithInstructions returns a handshake result whose only instructions are the given ones, which may be "".
// It also removes a repeated key and other spellings of it, which some clients would read.
func WithInstructions(handshake, text string) string {
	var members []string
	unchanged, found := true, ""
	for key, value := range gjson.Parse(handshake).ForEach {
		if !strings.EqualFold(key.Str, instructionsKey) {
			members = append(members, key.Raw+":"+value.Raw)
			continue
		}
		found = value.Str
		if value.Type != gjson.String || value.Str != text {
			unchanged = false
		}
	}
	if unchanged && found == text {
		return handshake
	}
	if text != "" {
		members = append(members, wire.Quote(instructionsKey)+":"+wire.Quote(text))
	}
	return "{" + strings.Join(members, ",") + "}"
}
