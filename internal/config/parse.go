package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Origin says where a document comes from, and how its variables and paths are resolved.
type Origin struct {
	// Name identifies the document in errors.
	Name string
	// Dir is where relative paths start.
	Dir string
	// Getenv resolves ${VAR}.
	Getenv func(name string) (string, bool)
	// Portable makes Parse fill in Config.Definitions.
	Portable bool
}

// lookup is Getenv, with the variables that editors add.
func (o Origin) lookup(name string) (string, bool) {
	switch content, set := o.Getenv(name); {
	case !set && name == "userHome":
		return o.Getenv("HOME")
	case !set && name == "workspaceFolder":
		dir, err := filepath.Abs(o.Dir)
		if strings.HasPrefix(filepath.Base(dir), ".") { // such as .vscode
			dir = filepath.Dir(dir)
		}
		return dir, err == nil
	default:
		return content, set
	}
}

// Parse reads a config document, and reports all of its mistakes at once.
func Parse(data []byte, origin Origin) (Config, error) {
	root, err := parseSyntax(data, origin.Name)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", origin.Name, err)
	}
	p := &parser{origin: origin}
	cfg := p.document(root)
	if len(p.mistakes) == 0 {
		return cfg, nil
	}
	slices.SortStableFunc(p.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var errs []error
	for _, m := range p.mistakes {
		errs = append(errs, fmt.Errorf("%s:%d: %s", origin.Name, m.line, m.message))
	}
	return Config{}, errors.Join(errs...)
}

type mistake struct {
	line    int
	message string
}

type parser struct {
	origin Origin
	// fromAPI rules out references to variables and files.
	fromAPI  bool
	mistakes []mistake
}

// fail records a mistake. It skips duplicates, since a mistake in the defaults is found again for each upstream.
func (p *parser) fail(line int, format string, args ...any) {
	if m := (mistake{line, fmt.Sprintf(format, args...)}); !slices.Contains(p.mistakes, m) {
		p.mistakes = append(p.mistakes, m)
	}
}

func (p *parser) document(root *node) Config {
	cfg := Config{Definitions: map[string]Definition{}}
	var servers, defaults []entry
	found, blank := false, new(Upstream)
	for _, e := range p.block("the file", root) {
		switch {
		case e.key == "mcp" && find(e.value.entries, "servers") != nil:
			e.value = find(e.value.entries, "servers")
			fallthrough
		case e.key == "mcpServers", e.key == "servers":
			if found {
				p.fail(e.line, "the file has its upstreams in two blocks; keep them in one")
			}
			servers, found = p.servers(e), true
		case e.key == "defaults":
			defaults = p.block(e.key, e.value)
		case e.key == "notify_url":
			p.scalar(&cfg.Problem, e.key, e.value, into(&cfg.NotifyURL, address("http", "https")))
		case e.key == "max_tool_name":
			p.scalar(&cfg.Problem, e.key, e.value, into(&cfg.MaxToolName, nameLimit))
		case e.key == "callers":
			p.callers(&cfg, e)
		case e.key == "jwt":
			p.jwt(&cfg, e)
		case blank.keys()[e.key] != nil || blank.blocks()[e.key] != nil || e.key == "headers":
			p.fail(e.line, "%q belongs in an upstream, or in defaults", e.key)
		case !foreignTopKey(e.key):
			p.fail(e.line, "%s", unknownMessage("top-level key", e.key, topKeys))
		}
	}
	if !found && len(p.mistakes) == 0 {
		p.fail(root.line, `there is no "mcpServers" block`)
	}
	p.apply(blank, defaults) // checks them even where every upstream overrides them
	cfg.template = p.templateOf(defaults)

	variables := p.variablesIn(root)
	for _, e := range servers {
		u, entries := p.upstream(e, defaults)
		if u.Bridged != nil && len(u.Bridged.Command) > 0 {
			u.Bridged.divideVariables(variables, p.variablesIn(e.value))
		}
		cfg.Upstreams = append(cfg.Upstreams, u)
		if p.origin.Portable && len(p.mistakes) == 0 {
			cfg.Definitions[u.Name] = p.portable(u, entries)
		}
	}
	return cfg
}

// block returns the entries of a map, where an empty block may be written as null.
func (p *parser) block(what string, n *node) []entry {
	if n.shape != shapeMap && n.shape != shapeNull {
		p.fail(n.line, "%s must be %s, not %s", what, shapeMap, n.shape)
	}
	firstLine := make(map[string]int, len(n.entries))
	for _, e := range n.entries {
		if line, repeated := firstLine[e.key]; repeated {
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

func (p *parser) upstream(server entry, defaults []entry) (Upstream, []entry) {
	if err := checkName(server.key); err != nil {
		p.fail(server.line, "%s", err.Error())
	}
	before := len(p.mistakes)
	own := p.normalize(p.block(fmt.Sprintf("upstream %q", server.key), server.value))
	entries := p.withDefaults(own, defaults)
	u := NewUpstream(server.key, "")
	p.apply(&u, entries)
	u.Warning = ignoredKeysWarning(server.value.entries)

	has := func(key string) bool { return find(entries, key) != nil }
	if !has("url") && !has("command") && len(p.mistakes) == before {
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
	if err := u.checkOAuth(); err != nil && u.Problem == "" && len(p.mistakes) == before {
		p.fail(server.line, "upstream %q: %v", u.Name, err)
	}
	if _, err := u.TLS(); err != nil && u.Problem == "" {
		u.Problem = err.Error()
	}
	p.bridge(&u, entries)
	return u, entries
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
	for _, e := range entries {
		switch set, block := keys[e.key], blocks[e.key]; {
		case p.fromAPI && slices.Contains(fileOnly, e.key):
			p.fail(e.line, "%s is honoured only in the config file", e.key)
		case e.key == "headers":
			u.Headers = make(map[string]string)
			for _, header := range p.block(e.key, e.value) {
				p.scalar(&u.Problem, fmt.Sprintf("header %q", header.key), header.value, u.setHeader(header.key))
			}
		case block != nil:
			p.applyBlock(u, e, block)
		case slices.Contains(listKeys, e.key):
			p.list(&u.Problem, e.key, e.value, set)
		case set != nil:
			p.scalar(&u.Problem, e.key, e.value, set)
			if e.key == "url" && e.value.text != u.URL {
				u.WrittenURL = e.value.text
			}
		case !slices.Contains(processKeys, e.key): // parser.bridge reads those
			known := slices.AppendSeq([]string{"headers", "command", "args", "env"}, maps.Keys(keys))
			known = slices.AppendSeq(known, maps.Keys(blocks))
			slices.Sort(known)
			p.fail(e.line, "%s", unknownMessage("key", e.key, known))
		}
	}
}

func (p *parser) applyBlock(u *Upstream, block entry, keys map[string]setter) {
	before := len(p.mistakes)
	for _, e := range p.block(block.key, block.value) {
		switch set, what := keys[e.key], block.key+"."+e.key; {
		case set == nil:
			p.fail(e.line, "%s: %s", block.key, unknownMessage("key", e.key, slices.Sorted(maps.Keys(keys))))
		case slices.Contains(listKeys, what):
			p.list(&u.Problem, what, e.value, set)
		case slices.Contains(mapKeys, what):
			for _, member := range p.block(what, e.value) {
				p.scalar(&u.Problem, what+"."+member.key, member.value, func(v value) error {
					v.key = member.key
					return set(v)
				})
			}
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
	items := n.items
	if n.shape != shapeList {
		items = []*node{n}
	}
	for _, item := range items {
		p.scalar(problem, what, item, set)
	}
}

// scalar reads one value. Wrong text in the file is a mistake, which rejects the whole file. A missing
// variable or file is only stored in problem, so that it affects just the section that uses it.
func (p *parser) scalar(problem *string, what string, n *node, set setter) {
	if n.shape != shapeScalar {
		p.fail(n.line, "%s must be %s, not %s", what, shapeScalar, n.shape)
		return
	}
	text, err := p.expand(n.text)
	if err == nil {
		err = set(value{text: strings.TrimSpace(text), untrimmed: text, written: n.text, dir: p.origin.Dir, noFiles: p.fromAPI})
	}
	if _, absent := errors.AsType[missingError](err); absent {
		*problem = cmp.Or(*problem, fmt.Sprintf("%s: %v", what, err))
	} else if err != nil {
		p.fail(n.line, "%s: %v", what, err)
	}
}

func (p *parser) expand(text string) (string, error) {
	if !p.fromAPI {
		return expand(text, p.origin.lookup)
	}
	if _, after, found := strings.Cut(text, "${"); found && reference.MatchString(after) {
		return "", errors.New("variables are read only in the config file; send the value itself")
	}
	return text, nil
}
