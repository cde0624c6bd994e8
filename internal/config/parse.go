package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// Origin is what a document's references are resolved against.
type Origin struct {
	// Name stands for the document in errors.
	Name string
	// Dir is where relative paths start.
	Dir string
	// Getenv resolves ${VAR}.
	Getenv func(name string) (string, bool)
	// Portable fills in Config.Definitions.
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

// Error is one mistake in a config file.
type Error struct {
	File    string
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Message) }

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
	slices.SortStableFunc(p.mistakes, func(a, b Error) int { return cmp.Compare(a.Line, b.Line) })
	errs := make([]error, len(p.mistakes))
	for i := range p.mistakes {
		errs[i] = &p.mistakes[i]
	}
	return Config{}, errors.Join(errs...)
}

type parser struct {
	origin Origin
	// fromAPI rules out references to variables and files.
	fromAPI  bool
	mistakes []Error
}

// fail records a mistake, once: one in the defaults is met for each upstream.
func (p *parser) fail(line int, message string) {
	if mistake := (Error{p.origin.Name, line, message}); !slices.Contains(p.mistakes, mistake) {
		p.mistakes = append(p.mistakes, mistake)
	}
}

func (p *parser) document(root *node) Config {
	cfg := Config{Definitions: map[string]Definition{}}
	var servers, defaults []entry
	found := false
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
		case upstreamKeys[e.key] != nil || upstreamBlocks[e.key] != nil || e.key == "headers":
			p.fail(e.line, fmt.Sprintf("%q belongs in an upstream, or in defaults", e.key))
		case foreignTopKey(e.key):
		default:
			p.fail(e.line, unknown("top-level key", e.key, topKeys))
		}
	}
	if !found && len(p.mistakes) == 0 {
		p.fail(root.line, `there is no "mcpServers" block`)
	}
	p.apply(new(Upstream), defaults) // checks them even where every upstream overrides them
	cfg.template = p.templateOf(defaults)

	variables := p.variablesIn(root)
	for _, e := range servers {
		u, entries := p.upstream(e, defaults)
		if u.Bridged != nil && len(u.Bridged.Command) > 0 {
			u.Bridged.divideVariables(variables, p.variablesIn(e.value))
		}
		if cfg.Upstreams = append(cfg.Upstreams, u); p.origin.Portable && len(p.mistakes) == 0 {
			cfg.Definitions[u.Name] = p.portable(u, entries)
		}
	}
	return cfg
}

// block returns the entries of a map, where an empty block may be written as null.
func (p *parser) block(what string, n *node) []entry {
	if n.shape != shapeMap && n.shape != shapeNull {
		p.fail(n.line, fmt.Sprintf("%s must be %s, not %s", what, shapeMap, n.shape))
	}
	firstLine := make(map[string]int, len(n.entries))
	for _, e := range n.entries {
		if line, repeated := firstLine[e.key]; repeated {
			p.fail(e.line, fmt.Sprintf("%q is already set on line %d", e.key, line))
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
		p.fail(server.line, err.Error())
	}
	before := len(p.mistakes)
	own := p.native(p.block(fmt.Sprintf("upstream %q", server.key), server.value))
	entries := p.withDefaults(own, defaults)
	u := NewUpstream(server.key, "")
	p.apply(&u, entries)
	u.Warning = unheeded(server.value.entries)

	has := func(key string) bool {
		return slices.ContainsFunc(entries, func(e entry) bool { return e.key == key })
	}
	if !has("url") && !has("command") && len(p.mistakes) == before {
		p.fail(server.line, fmt.Sprintf("upstream %q has no url or command", u.Name))
	}
	if find(own, "url") != nil && has("command") {
		p.fail(server.line, fmt.Sprintf("upstream %q has both url and command; keep one", u.Name))
	}
	if has("client_cert") != has("client_key") {
		p.fail(server.line, fmt.Sprintf("upstream %q needs both client_cert and client_key, or neither", u.Name))
	}
	if _, clash := u.Headers["Authorization"]; clash && u.SigV4.Service != "" {
		p.fail(server.line, fmt.Sprintf("upstream %q cannot have both aws_sigv4 and an Authorization header", u.Name))
	}
	if err := u.checkOAuth(); err != nil && u.Problem == "" && len(p.mistakes) == before {
		p.fail(server.line, fmt.Sprintf("upstream %q: %v", u.Name, err))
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
	entries := inherit(own, defaults, func(a, b string) bool { return a == b })
	isHeaders := func(e entry) bool { return e.key == "headers" && e.value.shape == shapeMap }
	if i, j := slices.IndexFunc(own, isHeaders), slices.IndexFunc(defaults, isHeaders); i >= 0 && j >= 0 {
		headers := *own[i].value
		headers.entries = inherit(headers.entries, defaults[j].value.entries, strings.EqualFold)
		entries[i].value = &headers
	}
	return entries
}

func (p *parser) apply(u *Upstream, entries []entry) {
	for _, e := range entries {
		switch set, block := upstreamKeys[e.key], upstreamBlocks[e.key]; {
		case p.fromAPI && slices.Contains(fileOnly, e.key):
			p.fail(e.line, e.key+" is honoured only in the config file")
		case slices.Contains(processKeys, e.key):
		case e.key == "headers":
			u.Headers = make(map[string]string)
			for _, header := range p.block(e.key, e.value) {
				p.set(u, fmt.Sprintf("header %q", header.key), header.value, setHeader(header.key))
			}
		case block != nil:
			p.applyBlock(u, e, block)
		case set != nil:
			if p.set(u, e.key, e.value, set); e.key == "url" && e.value.text != u.URL {
				u.WrittenURL = e.value.text
			}
		default:
			known := slices.AppendSeq(slices.Sorted(maps.Keys(upstreamKeys)), maps.Keys(upstreamBlocks))
			p.fail(e.line, unknown("key", e.key, slices.Sorted(slices.Values(append(known, "headers", "command", "args", "env")))))
		}
	}
}

func (p *parser) applyBlock(u *Upstream, block entry, keys map[string]setter) {
	before := len(p.mistakes)
	for _, e := range p.block(block.key, block.value) {
		switch set, what := keys[e.key], block.key+"."+e.key; {
		case set == nil:
			p.fail(e.line, block.key+": "+unknown("key", e.key, slices.Sorted(maps.Keys(keys))))
		case slices.Contains(listKeys, what):
			p.list(&u.Problem, what, e.value, func(v value) error { return set(u, v) })
		default:
			p.set(u, what, e.value, set)
		}
	}
	if block.key == "aws_sigv4" && block.value.shape == shapeMap && u.SigV4.Service == "" && u.Problem == "" && len(p.mistakes) == before {
		p.fail(block.line, "aws_sigv4 needs a service")
	}
}

func (c Connection) checkOAuth() error {
	switch o := c.OAuth; {
	case reflect.ValueOf(o).IsZero():
	case c.FixedCredentials():
		return errors.New("oauth cannot be combined with an Authorization header, aws_sigv4, or a user in the url")
	case o.Grant == ClientCredentials && (o.ClientID == "" || o.ClientSecret == ""):
		return errors.New("the client_credentials grant needs oauth.client_id and oauth.client_secret")
	case o.ClientID == "" && (o.ClientSecret != "" || o.AuthURL != "" && o.ClientMetadataURL == ""):
		return errors.New("oauth.client_id is missing")
	case o.AuthURL != "" && o.TokenURL == "":
		return errors.New("oauth.auth_url needs oauth.token_url")
	}
	return nil
}

func (p *parser) set(u *Upstream, what string, n *node, set setter) {
	p.scalar(&u.Problem, what, n, func(v value) error { return set(u, v) })
}

func into[T any](field *T, parse func(value) (T, error)) func(value) error {
	return func(v value) (err error) {
		*field, err = parse(v)
		return err
	}
}

// list is scalar for each item of a list, or for one value that stands alone.
func (p *parser) list(problem *string, what string, n *node, take func(value) error) {
	items := n.items
	if n.shape != shapeList {
		items = []*node{n}
	}
	for _, item := range items {
		p.scalar(problem, what, item, take)
	}
}

// scalar reads one value. What is wrong with the text of the file is a mistake.
// What is wrong with the environment is only a problem, of the part that it is in.
func (p *parser) scalar(problem *string, what string, n *node, take func(value) error) {
	if n.shape != shapeScalar {
		p.fail(n.line, fmt.Sprintf("%s must be %s, not %s", what, shapeScalar, n.shape))
		return
	}
	text, err := p.expand(n.text)
	if err == nil {
		err = take(value{text: strings.TrimSpace(text), untrimmed: text, written: n.text, dir: p.origin.Dir, noFiles: p.fromAPI})
	}
	_, absent := errors.AsType[absentError](err)
	switch {
	case err == nil:
	case !absent:
		p.fail(n.line, fmt.Sprintf("%s: %v", what, err))
	case *problem == "":
		*problem = fmt.Sprintf("%s: %v", what, err)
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
