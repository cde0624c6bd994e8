package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Parse reads a config document. If it has to reject the document, it reports all of the mistakes at once.
// Otherwise the mistakes in upstreams' entries are in Config.Mistakes.
func Parse(data []byte, origin Origin) (Config, error) {
	root, err := parseSyntax(data, origin.Name)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", origin.Name, err)
	}
	p := &documentParser{reader: &reader{resolve: origin.resolve}, origin: origin}
	cfg := p.parse(root)
	if len(p.mistakes) > 0 {
		return Config{}, errors.New(strings.Join(describe(origin.Name, slices.Concat(p.mistakes, p.contained)), "\n"))
	}
	cfg.Mistakes, cfg.Warnings = describe(origin.Name, p.contained), append(p.allWarnings(), newNamesInPatterns(cfg)...)
	return cfg, nil
}

// perUpstreamKeys cannot be in defaults.
var perUpstreamKeys = []string{"replicas", "tool_settings"}

// documentParser reads the top level of a document. It hands each section to
// the parser for that section, and all of them report to the same reader.
type documentParser struct {
	*reader
	origin Origin
	// contained are the mistakes that affect only their own upstream.
	contained []mistake
}

func (p *documentParser) parse(root *node) Config {
	cfg := Config{Definitions: map[string]Definition{}, History: DefaultHistory()}
	servers, serverKeys := p.servers(root)
	restrictions, restrictionKeys := topRestrictions(root)
	var defaults []entry
	access := newAccessParser(p.reader, &cfg)
	sections := map[string]func(entry){
		"callers":       access.callers,
		"admins":        access.admins,
		"jwt":           access.jwt,
		"sso":           access.sso,
		"toolsets":      func(e entry) { readToolSets(p.reader, &cfg, e) },
		"history":       func(e entry) { readHistory(p.reader, &cfg, e) },
		"defaults":      func(e entry) { defaults = p.block(e.key, e.value) },
		"notify_url":    func(e entry) { p.scalar(&cfg.Problem, e.key, e.value, into(&cfg.NotifyURL, address("http", "https"))) },
		"max_tool_name": func(e entry) { p.scalar(&cfg.Problem, e.key, e.value, into(&cfg.MaxToolName, nameLimit)) },
	}
	for _, e := range p.block("the file", root) {
		if serverKeys[e.key] || slices.Contains(restrictionKeys, e.key) {
			continue
		}
		if read := sections[e.key]; read != nil {
			read(e)
		} else {
			p.unknownTopKey(e, !serverKeys["mcpServers"])
		}
	}
	p.projectServers(root, len(serverKeys) > 0)
	if len(serverKeys) == 0 && len(p.mistakes) == 0 {
		p.fail(root.line, `there is no "mcpServers" block`)
	}
	if isolation := root.at("docker_isolation", "enabled"); isolation != nil && isolation.isTrue() {
		p.warn(isolation.line, "the gateway does not put stdio servers into containers, as docker_isolation asks; give `docker run` as their command")
	}
	p.checkDefaults(defaults)
	cfg.template = templateOf(p.reader, defaults)
	p.strayNames(restrictions, servers)
	p.upstreams(&cfg, root, servers, defaults, restrictions)
	return cfg
}

// checkDefaults reports the mistakes in the defaults, even in those that every upstream overrides.
func (p *documentParser) checkDefaults(defaults []entry) {
	for _, key := range perUpstreamKeys {
		if value := find(defaults, key); value != nil {
			p.fail(value.line, "%s belong to one upstream, and cannot be in defaults", key)
		}
	}
	(&upstreamParser{reader: p.reader, u: new(Upstream)}).apply(defaults)
}

// upstreams reads each server's entry, and works out which of the file's variables each stdio server may see.
func (p *documentParser) upstreams(cfg *Config, root *node, servers []server, defaults, restrictions []entry) {
	inFile, inEntry := p.origin.variablesIn(root), make([]map[string]string, len(servers))
	for i, s := range servers {
		u, before := NewUpstream(s.key, ""), len(p.mistakes)
		parser := &entryParser{upstreamParser{reader: p.reader, u: &u}, p.origin}
		entries, own := parser.parse(s, defaults, restrictions)
		p.contain(&u, p.takeSince(before))
		cfg.Upstreams = append(cfg.Upstreams, u)
		if p.origin.Portable && u.Problem == "" && len(p.mistakes) == 0 {
			cfg.Definitions[u.Name] = p.origin.portable(u, entries)
		}
		inEntry[i] = p.origin.variablesIn(&node{items: []*node{s.value}, entries: own})
		maps.Copy(inFile, inEntry[i])
	}
	cfg.variables = slices.Sorted(maps.Keys(inFile))
	for i, u := range cfg.Upstreams {
		if u.RunsProcess() {
			u.Bridged.divideVariables(cfg.variables, inEntry[i])
		}
	}
}

// contain makes the mistakes in an upstream's entry its Problem, so that they do not reject the file.
func (p *documentParser) contain(u *Upstream, mistakes []mistake) {
	if len(mistakes) == 0 {
		return
	}
	p.contained = append(p.contained, mistakes...)
	u.Problem = fmt.Sprintf("line %d: %s", mistakes[0].line, mistakes[0].message)
	u.mistake = describe(p.origin.Name, mistakes)[0]
	if u.Bridged != nil {
		u.Bridged.Ready = false
	}
}

// A name becomes part of a URL, of store keys and of tool names.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

func checkName(name string) error {
	if !validName.MatchString(name) || strings.Contains(name, "__") {
		return fmt.Errorf("%.80q cannot name an upstream: use up to 64 letters, digits, "+
			"hyphens and single underscores, and begin with a letter or digit", name)
	}
	return nil
}
