package config

import (
	"cmp"
	"crypto/sha256"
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
	p := &parser{origin: origin}
	cfg := p.document(root)
	if len(p.mistakes) > 0 {
		return Config{}, errors.New(strings.Join(describe(origin.Name, slices.Concat(p.mistakes, p.contained)), "\n"))
	}
	cfg.Mistakes, cfg.Warnings = describe(origin.Name, p.contained), append(p.allWarnings(), newNamesInPatterns(cfg)...)
	return cfg, nil
}

// perUpstreamKeys cannot be in defaults.
var perUpstreamKeys = []string{"replicas", "tool_settings"}

type parser struct {
	findings
	origin Origin
	// fromAPI rules out references to variables and files, and other programs' keys.
	fromAPI bool
	// contained are the mistakes that affect only their own upstream.
	contained []mistake
	// keyHolders describes the caller or admin who has each key.
	keyHolders map[[sha256.Size]byte]string
}

func (p *parser) document(root *node) Config {
	cfg := Config{Definitions: map[string]Definition{}, History: DefaultHistory()}
	servers, serverKeys := p.servers(root)
	settings, settingKeys := topRestrictions(root)
	blocks := map[string]func(*Config, entry){"callers": p.callers, "jwt": p.jwt, "sso": p.sso, "admins": p.admins, "toolsets": p.toolSets, "history": p.history}
	var defaults []entry
	for _, e := range p.block("the file", root) {
		switch {
		case serverKeys[e.key], slices.Contains(settingKeys, e.key):
			continue
		case e.key == "defaults":
			defaults = p.block(e.key, e.value)
		case e.key == "notify_url":
			p.scalar(&cfg.Problem, e.key, e.value, into(&cfg.NotifyURL, address("http", "https")))
		case e.key == "max_tool_name":
			p.scalar(&cfg.Problem, e.key, e.value, into(&cfg.MaxToolName, nameLimit))
		case blocks[e.key] != nil:
			blocks[e.key](&cfg, e)
		default:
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
	for _, key := range perUpstreamKeys {
		if value := find(defaults, key); value != nil {
			p.fail(value.line, "%s belong to one upstream, and cannot be in defaults", key)
		}
	}
	p.apply(new(Upstream), defaults) // checks them even where every upstream overrides them
	cfg.template = p.templateOf(defaults)
	p.strayNames(settings, servers)

	variables, own := p.variablesIn(root), make([]map[string]string, len(servers))
	for i, s := range servers {
		u, entries, written := p.containedUpstream(s, defaults, settings)
		own[i] = p.variablesIn(&node{items: []*node{s.value}, entries: written})
		maps.Copy(variables, own[i])
		cfg.Upstreams = append(cfg.Upstreams, u)
		if p.origin.Portable && u.Problem == "" && len(p.mistakes) == 0 {
			cfg.Definitions[u.Name] = p.portable(u, entries)
		}
	}
	cfg.variables = slices.Sorted(maps.Keys(variables))
	for i, u := range cfg.Upstreams {
		if u.RunsProcess() {
			u.Bridged.divideVariables(cfg.variables, own[i])
		}
	}
	return cfg
}

// containedUpstream reads an entry, and makes its mistakes the upstream's Problem. It also returns the entry's
// keys in the gateway's spelling, with the defaults and without.
func (p *parser) containedUpstream(s server, defaults, restrictions []entry) (u Upstream, entries, own []entry) {
	before := len(p.mistakes)
	u = NewUpstream(s.key, "")
	own = p.normalize(&u, p.block(fmt.Sprintf("upstream %q", s.key), s.value))
	entries = p.withDefaults(own, defaults)
	p.apply(&u, entries)
	u.StartupMode = cmp.Or(u.StartupMode, Active) // its value may have been unreadable
	u.restrict(restrictions, s.writtenName)
	p.checkTogether(&u, s.entry, own, entries, len(p.mistakes) == before)
	p.bridge(&u, entries)
	if u.Bridged != nil && find(own, "resolve_replicas") == nil {
		u.ResolveReplicas = false // the default is meant for the other upstreams
	}
	if key, err := u.checkReplicas(); err != nil {
		p.fail(find(entries, key).line, "%v", err)
	}
	if key, err := u.checkCredentials(); err != nil && len(p.mistakes) == before && !u.restrictionUnread {
		p.fail(find(entries, key).line, "%v", err)
	}
	u.Warning = cmp.Or(u.sharedSecretWarning(), u.Warning)

	if mistakes := p.takeSince(before); len(mistakes) > 0 {
		p.contained = append(p.contained, mistakes...)
		u.Problem, u.mistake = fmt.Sprintf("line %d: %s", mistakes[0].line, mistakes[0].message), describe(p.origin.Name, mistakes)[0]
		if u.Bridged != nil {
			u.Bridged.Ready = false
		}
	}
	return u, entries, own
}

// block returns the entries of a map, where an empty block may be written as null.
func (p *parser) block(what string, n *node) []entry {
	if n.shape != shapeMap && n.shape != shapeNull {
		p.fail(n.line, "%s must be %s, not %s", what, shapeMap, n.shape)
	}
	firstLine := make(map[string]int, len(n.entries))
	for _, e := range n.entries {
		if line, repeated := firstLine[e.key]; repeated && !isComment(e.key) {
			p.fail(e.line, "%q is already set on line %d", e.key, line)
			continue
		}
		firstLine[e.key] = e.line
	}
	return n.entries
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

// checkTogether checks the keys that need or exclude each other. readInFull is false if one of them has a mistake of its own.
func (p *parser) checkTogether(u *Upstream, server entry, own, entries []entry, readInFull bool) {
	has := func(key string) bool { return find(entries, key) != nil }
	// Editors keep such entries for servers that they define elsewhere.
	definedElsewhere := u.StartupMode == Disabled || has("settings") || server.value.at("enabled") != nil || server.value.textAt("source") == "extension"
	switch located := has("url") || has("command"); {
	case !located && definedElsewhere:
		u.Problem = cmp.Or(u.Problem, fmt.Sprintf("line %d: it has no url or command", server.line))
	case !located && readInFull && u.Problem == "":
		p.fail(server.line, "upstream %q has no url or command", u.Name)
	}
	if find(own, "url") != nil && has("command") {
		p.fail(server.line, "upstream %q has both url and command; keep one", u.Name)
	}
	if has("client_cert") != has("client_key") {
		p.fail(server.line, "upstream %q needs both client_cert and client_key, or neither", u.Name)
	}
	if _, clash := u.Headers["Authorization"]; clash && u.SigV4.Service != "" {
		p.fail(server.line, "upstream %q cannot have both aws_sigv4 and an Authorization header", u.Name)
	}
	if err := u.checkOAuth(); err != nil && u.Problem == "" && readInFull {
		p.fail(server.line, "upstream %q: %v", u.Name, err)
	}
	if _, err := u.TLS(); err != nil && u.Problem == "" {
		u.Problem = err.Error()
	}
}

// withDefaults fills in the keys that an upstream leaves out. Headers are
// filled in one by one.
func (p *parser) withDefaults(own, defaults []entry) []entry {
	entries := inherit(own, defaults)
	i, shared := slices.IndexFunc(own, func(e entry) bool { return e.key == "headers" }), find(defaults, "headers")
	if i >= 0 && own[i].value.shape == shapeMap && shared != nil {
		headers := *own[i].value
		headers.entries = inheritFunc(headers.entries, shared.entries, strings.EqualFold)
		entries[i].value = &headers
	}
	return entries
}

func (p *parser) apply(u *Upstream, entries []entry) {
	keys, blocks := u.keys(), u.blocks()
	var alsoExcluded []entry
	for _, e := range entries {
		switch set, block := keys[e.key], blocks[e.key]; {
		case p.fromAPI && slices.Contains(fileOnly, e.key):
			p.fail(e.line, "%s is honoured only in the config file", e.key)
		case e.key == "headers":
			u.Headers = make(map[string]string)
			for _, header := range p.block(e.key, e.value) {
				p.scalar(&u.Problem, fmt.Sprintf("header %q", header.key), header.value, setHeader(u.Headers, header.key))
			}
		case e.key == "caller_headers":
			p.members(&u.Problem, e.key, e.value, set)
		case e.key == "tool_settings":
			p.toolSettings(u, e)
		case block != nil:
			p.applyBlock(u, e, block)
		case e.key == alsoExclude && !p.fromAPI:
			alsoExcluded = append(alsoExcluded, e)
		case e.key == "include_tools", e.key == "exclude_tools":
			p.toolFilter(u, e)
		case e.key == "not_run_statuses":
			u.NotRunStatuses = nil // an added upstream starts with those of the defaults
			p.list(&u.Problem, e.key, e.value, set)
		case slices.Contains(listKeys, e.key):
			p.list(&u.Problem, e.key, e.value, set)
		case set != nil:
			p.single(u, e, set)
		case !slices.Contains(processKeys, e.key): // parser.bridge reads those
			p.unknownKey(u, e)
		}
	}
	for _, e := range alsoExcluded { // last, since exclude_tools replaces what was there
		p.toolFilter(u, e)
	}
}

// single reads a key that takes one value.
func (p *parser) single(u *Upstream, e entry, set setter) {
	read := false
	p.scalar(&u.Problem, e.key, e.value, func(v value) error {
		err := set(v)
		read = err == nil
		return err
	})
	switch {
	case e.key == "url" && e.value.text != u.URL:
		u.WrittenURL = e.value.text
	case !read && (e.key == "startup_mode" || e.key == "pin_tools" || e.key == "credentials"):
		u.restrictionUnread = true
	}
}

func (p *parser) applyBlock(u *Upstream, block entry, keys map[string]setter) {
	before := len(p.mistakes)
	for _, e := range p.block(block.key, block.value) {
		switch set, what := keys[e.key], block.key+"."+e.key; {
		case set == nil:
			p.unknownInBlock(block.key, e, slices.Sorted(maps.Keys(keys)))
		case slices.Contains(listKeys, what):
			p.list(&u.Problem, what, e.value, set)
		case slices.Contains(mapKeys, what):
			p.members(&u.Problem, what, e.value, set)
		default:
			p.scalar(&u.Problem, what, e.value, set)
		}
	}
	readInFull := block.value.shape == shapeMap && u.Problem == "" && len(p.mistakes) == before
	if block.key == "aws_sigv4" && readInFull && u.SigV4.Service == "" {
		p.fail(block.line, "aws_sigv4 needs a service")
	}
}

func into[T any](field *T, parse func(value) (T, error)) setter {
	return func(v value) (err error) {
		*field, err = parse(v)
		return err
	}
}

// list calls scalar for each item of a list. A single value counts as a list of one.
func (p *parser) list(problem *string, what string, n *node, set setter) {
	for _, item := range n.asList() {
		p.scalar(problem, what, item, set)
	}
}

// members calls scalar for each member of a map.
func (p *parser) members(problem *string, what string, n *node, set setter) {
	for _, member := range p.block(what, n) {
		p.scalar(problem, what+"."+member.key, member.value, func(v value) error {
			v.key = member.key
			return set(v)
		})
	}
}

// scalar reads one value. Wrong text is a mistake. What only this machine lacks, such as a variable, or what
// only another program can supply, is stored in problem, so that it affects just the section that uses it.
func (p *parser) scalar(problem *string, what string, n *node, set setter) {
	if n.shape != shapeScalar {
		p.fail(n.line, "%s must be %s, not %s", what, shapeScalar, n.shape)
		return
	}
	text, err := p.expand(n)
	if err == nil && !p.fromAPI && !n.script && p.origin.seemsToRefer(p.origin.canonical(n)) {
		p.keepLiteral(n.line)
	}
	if err == nil {
		err = set(value{text: strings.TrimSpace(text), untrimmed: text, written: p.written(n), dir: p.origin.Dir, home: p.origin.home(), noFiles: p.whyNoFiles()})
	}
	if _, absent := errors.AsType[missingError](err); absent {
		*problem = cmp.Or(*problem, fmt.Sprintf("%s: %v", what, err))
	} else if _, foreign := errors.AsType[foreignError](err); foreign {
		*problem = cmp.Or(*problem, fmt.Sprintf("line %d: %s: %v", n.line, what, err))
	} else if err != nil {
		p.fail(n.line, "%s: %v", what, err)
	}
}

func (p *parser) written(n *node) string {
	if p.fromAPI {
		return n.text
	}
	return p.origin.canonical(n)
}

func (p *parser) expand(n *node) (string, error) {
	text := p.written(n)
	if !p.fromAPI && fileReference.MatchString(text) {
		return "", foreignError("the gateway does not read {file:…}; put a ${VARIABLE} in its place")
	}
	if !p.fromAPI {
		return expand(text, p.origin.lookup)
	}
	if _, after, found := strings.Cut(text, "${"); found && reference.MatchString(after) {
		return "", errors.New("variables are read only in the config file; send the value itself")
	}
	return text, nil
}

func (p *parser) whyNoFiles() error {
	switch {
	case p.fromAPI:
		return errors.New("paths are read only in the config file; send the PEM text itself")
	case p.origin.forLambda:
		return errors.New("a function does not have this machine's files; write the PEM text itself")
	default:
		return nil
	}
}
