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

func (p *parser) toolSets(cfg *Config, block entry) {
	cfg.ToolSets = map[string]*ToolSet{}
	for _, named := range p.block(block.key, block.value) {
		if err := CheckSetName(named.key); err != nil {
			p.fail(named.line, "%v", err)
		}
		s, what, problem, before := &ToolSet{Name: named.key, Tools: []Pattern{}}, fmt.Sprintf("tool set %.80q", named.key), "", len(p.mistakes)
		for _, e := range p.block(what, named.value) {
			if e.key == "instructions" {
				p.toolSetKey(s, &cfg.Problem, what+": ", e)
			} else {
				p.toolSetKey(s, &problem, what+": ", e)
			}
		}
		if named.value.at("tools") == nil && len(p.mistakes) == before {
			p.fail(named.line, "%s %s", what, noToolsMessage)
		}
		if problem != "" { // the value that is missing may be read_only
			s.Tools, s.Unusable, cfg.Problem = []Pattern{}, problem, cmp.Or(cfg.Problem, problem)
		}
		cfg.ToolSets[s.Name] = s
	}
}

func (p *parser) toolSetKey(s *ToolSet, problem *string, prefix string, e entry) {
	switch keys := s.keys(); {
	case keys[e.key] == nil:
		p.fail(e.line, "%s%s", prefix, unknownMessage("key", e.key, slices.Sorted(maps.Keys(keys))))
	case e.key == "tools":
		p.list(problem, prefix+e.key, e.value, keys[e.key])
	default:
		p.scalar(problem, prefix+e.key, e.value, keys[e.key])
	}
}

// DefineToolSet returns the tool set that a definition from the admin API describes. The error is always a *FieldError.
func DefineToolSet(name string, d Definition) (*ToolSet, error) {
	if err := CheckSetName(name); err != nil {
		return nil, &FieldError{"name", err.Error()}
	}
	s, p := &ToolSet{Name: name, Tools: []Pattern{}}, &parser{fromAPI: true}
	for _, key := range slices.Sorted(maps.Keys(d)) {
		value, err := parseJSON(d[key])
		if err != nil {
			return nil, &FieldError{key, fmt.Sprintf("%s: %v", key, err)}
		}
		p.toolSetKey(s, new(string), "", entry{key: key, value: value})
		if len(p.mistakes) > 0 {
			return nil, &FieldError{key, p.mistakes[0].message}
		}
	}
	if d["tools"] == nil {
		return nil, &FieldError{"tools", "a tool set " + noToolsMessage}
	}
	return s, nil
}
