package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const maxInstructionsSize = 16 << 10

// ToolSet is a part of /mcp, which is served at /mcp/sets/NAME. It is never modified.
type ToolSet struct {
	Name string `json:"name"`
	// Tools are matched as a caller's allow rules are.
	Tools        []Pattern `json:"tools"`
	ReadOnly     bool      `json:"read_only"`
	Search       bool      `json:"search"`
	Instructions string    `json:"instructions,omitempty"`
	// Unusable says why the set has been left without tools, or is "".
	Unusable string `json:"-"`
}

func (p Pattern) String() string { return p.Upstream + "/" + p.Tool }

// MarshalText implements encoding.TextMarshaler.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	*p, err = pattern(value{text: string(text), written: string(text)})
	return err
}

func (s *ToolSet) keys() map[string]setter {
	return map[string]setter{
		"tools":        s.addTool,
		"read_only":    into(&s.ReadOnly, flag),
		"search":       into(&s.Search, flag),
		"instructions": into(&s.Instructions, textUpTo(maxInstructionsSize)),
	}
}

func (s *ToolSet) addTool(v value) error {
	switch {
	case len(s.Tools) == maxPatterns:
		return fmt.Errorf("it has more than %d patterns", maxPatterns)
	case len(v.text) > maxPatternLength:
		return fmt.Errorf("a pattern is longer than %d bytes", maxPatternLength)
	}
	if _, tool, _ := strings.Cut(v.text, "/"); notAGlob.MatchString(tool) {
		return fmt.Errorf("%q cannot match: give one pattern for each item, whose only wildcards are * and ?", v.written)
	}
	return addPattern(&s.Tools, v)
}

// CheckSetName fails unless a tool set can have the name.
func CheckSetName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%.80q cannot name a tool set: use up to 64 letters, digits, hyphens and underscores", name)
	}
	return nil
}

const noToolsMessage = `needs tools, a list of patterns such as ["docs/*", "crm/get_*"]`

func readToolSets(r *reader, cfg *Config, block entry) {
	cfg.ToolSets = map[string]*ToolSet{}
	for _, named := range r.block(block.key, block.value) {
		if err := CheckSetName(named.key); err != nil {
			r.fail(named.line, "%v", err)
		}
		s := &ToolSet{Name: named.key, Tools: []Pattern{}}
		what, before := fmt.Sprintf("tool set %.80q", named.key), len(r.mistakes)
		for _, e := range r.block(what, named.value) {
			problem := &s.Unusable
			if e.key == "instructions" { // the set works without them
				problem = &cfg.Problem
			}
			s.readKey(r, problem, what+": ", e)
		}
		if named.value.at("tools") == nil && len(r.mistakes) == before {
			r.fail(named.line, "%s %s", what, noToolsMessage)
		}
		if s.Unusable != "" { // the value that is missing may be read_only, so the set must offer nothing
			s.Tools, cfg.Problem = []Pattern{}, cmp.Or(cfg.Problem, s.Unusable)
		}
		cfg.ToolSets[s.Name] = s
	}
}

// readKey reads one key of the set. prefix begins each message.
func (s *ToolSet) readKey(r *reader, problem *string, prefix string, e entry) {
	switch keys := s.keys(); {
	case keys[e.key] == nil:
		r.fail(e.line, "%s%s", prefix, unknownMessage("key", e.key, slices.Sorted(maps.Keys(keys))))
	case e.key == "tools":
		r.list(problem, prefix+e.key, e.value, keys[e.key])
	default:
		r.scalar(problem, prefix+e.key, e.value, keys[e.key])
	}
}

// DefineToolSet returns the tool set that a definition from the admin API describes. The error is always a *FieldError.
func DefineToolSet(name string, d Definition) (*ToolSet, error) {
	if err := CheckSetName(name); err != nil {
		return nil, &FieldError{"name", err.Error()}
	}
	s := &ToolSet{Name: name, Tools: []Pattern{}}
	if err := readDefinition(d, func(r *reader, e entry) { s.readKey(r, new(string), "", e) }); err != nil {
		return nil, err
	}
	if d["tools"] == nil {
		return nil, &FieldError{"tools", "a tool set " + noToolsMessage}
	}
	return s, nil
}
