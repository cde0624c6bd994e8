package config

import (
	"cmp"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Bridged is a server that does not speak streamable HTTP, and has to be served by a bridge.
type Bridged struct {
	// Command is the program of a stdio server and its arguments. Without one, the upstream's URL is an HTTP+SSE stream.
	Command []string
	// Shown is the command for an operator to read: as it is written, and without its secrets.
	Shown string
	// Env holds NAME=VALUE.
	Env []string
	Dir string
	// Ready is set if the entry has no other problem than needing a bridge.
	Ready bool

	// variables holds NAME=VALUE for each variable that the server's entry uses.
	variables []string
	// withheld names the variables that the server must not inherit, such as those that only other entries use.
	withheld []string
}

// processKeys describe a stdio server.
var processKeys = []string{"command", "args", "env", "cwd", "envFile"}

// RunsProcess reports whether the upstream is a stdio server.
func (u Upstream) RunsProcess() bool { return u.Bridged != nil && len(u.Bridged.Command) > 0 }

// Identity returns the server that the upstream's tokens, circuit and catalogue belong to.
func (u Upstream) Identity() string { return cmp.Or(u.Behind, u.URL) }

// Server returns the connection that the upstream's credentials belong to. For an HTTP+SSE server, this is the
// connection behind the bridge, since the bridge's own address and token change with each start.
func (u Upstream) Server() Connection { return *cmp.Or(u.BehindSSE, &u.Connection) }

// Fingerprint changes with the credentials that the server gets.
func (u Upstream) Fingerprint() string { return u.Server().Fingerprint() }

// NeedsOnlyBridge reports whether the upstream would work if a bridge were run for it.
func (u Upstream) NeedsOnlyBridge() bool { return u.Bridged != nil && u.Bridged.Ready }

// bridge sets the upstream's Bridged if it needs a bridge. Its Problem then gives the command that runs one.
func (p *entryParser) bridge(entries []entry) {
	u, transport, b := p.u, "", new(Bridged)
	if n := find(entries, "type"); n != nil {
		transport = n.text
	}
	address, err := url.Parse(u.URL)
	looksLikeSSE := err == nil && strings.HasSuffix(address.Path, "/sse")
	var command string
	switch {
	case find(entries, "command") != nil:
		command = p.process(b, entries)
	case transport == "sse", transport == "" && looksLikeSSE:
		words := []string{"breakwater bridge --sse", shellWord(RedactURL(cmp.Or(u.WrittenURL, u.URL)))}
		for _, name := range slices.Sorted(maps.Keys(u.Headers)) {
			words = append(words, "-H", shellWord(name+": …"))
		}
		command = strings.Join(words, " ")
	default:
		return
	}
	b.Ready, u.Bridged = u.Problem == "", b
	advice := "it does not speak streamable HTTP; run `" + command + "`, and give its address as url"
	if transport == "" && len(b.Command) == 0 {
		advice += " (that is a guess from the /sse in its url; if it is wrong, set type: http)"
	}
	u.Problem = cmp.Or(u.Problem, advice)
}

// shellSpelling rewrites the file's variables for a shell.
var shellSpelling = strings.NewReplacer("${workspaceFolder}", ".", "${userHome}", "${HOME}", "${env:", "${", "$${", "${")

// process reads a stdio server's keys into b, and returns the shell command that runs a bridge for it.
func (p *entryParser) process(b *Bridged, entries []entry) (command string) {
	var shown []string
	var addWord setter = func(v value) error {
		b.Command, shown = append(b.Command, v.untrimmed), append(shown, shellSpelling.Replace(v.written))
		return nil
	}
	p.scalar(&p.u.Problem, "command", find(entries, "command"), func(v value) error {
		v.untrimmed = v.fromHome(v.untrimmed)
		return addWord(v)
	})
	startDir := p.origin.processDir()
	b.Dir = startDir
	fromStartDir := func(set setter) setter {
		return func(v value) error {
			v.dir = startDir
			return set(v)
		}
	}
	for _, e := range entries {
		switch {
		case e.value.shape == shapeNull:
			continue
		case e.key == "args":
			p.list(&p.u.Problem, e.key, escapeShellOnly(e.value), addWord)
		case e.key == "cwd":
			p.scalar(&p.u.Problem, e.key, e.value, fromStartDir(into(&b.Dir, func(v value) (string, error) { return v.path(), nil })))
		case e.key == "envFile":
			p.scalar(&p.u.Problem, e.key, e.value, fromStartDir(b.readEnv))
		case e.key == "env":
			for _, variable := range p.block(e.key, e.value) {
				if variable.value.shape == shapeNull { // as in VS Code, the server is not to inherit it
					b.withheld = append(b.withheld, foldVariable(variable.key))
					continue
				}
				command += shellWord(variable.key) + "=… "
				p.scalar(&p.u.Problem, "env."+variable.key, variable.value, func(v value) error {
					b.Env = append(b.Env, variable.key+"="+v.untrimmed)
					return nil
				})
			}
		}
	}
	if find(entries, "cwd") != nil || startDir != p.origin.Dir {
		command = "cd " + shellWord(b.Dir) + " && " + command
	}
	shown = RedactCommand(shown)
	for i, word := range shown {
		shown[i] = shellWord(word)
	}
	b.Shown = strings.Join(shown, " ")
	return command + "breakwater bridge -- " + b.Shown
}

// escapeShellOnly escapes the references in args that only a shell understands, such as ${1}, so that they are not expanded.
func escapeShellOnly(args *node) *node {
	escaped := *args
	escaped.items = make([]*node, len(args.items))
	for i, item := range args.items {
		escaped.items[i] = new(*item)
		escaped.items[i].script = i > 0 && scriptOption.MatchString(args.items[i-1].text)
		escaped.items[i].text = braced.ReplaceAllStringFunc(item.text, func(text string) string {
			rest, unescaped := strings.CutPrefix(text, "${")
			knownToExpand := reference.MatchString(rest) || editorInput.MatchString(rest) || rest == "/}"
			if unescaped && !knownToExpand {
				return "$" + text
			}
			return text
		})
	}
	return &escaped
}

var (
	scriptOption  = regexp.MustCompile(`(?i)^(-[a-z]{0,3}c|/c|-command)$`)
	braced        = regexp.MustCompile(`\$+\{[^{}]*\}`)
	shellVariable = regexp.MustCompile(`\$\{[A-Za-z_]\w*(:-[\w@%+=:,./-]*)?\}`)
	plainWord     = regexp.MustCompile(`^[\w@%+=:,./-]+$`)
)

// shellWord quotes text so that a shell takes it as one word, and runs nothing in it.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	if plainWord.MatchString(shellVariable.ReplaceAllString(text, "x")) {
		return `"` + text + `"` // a shell expands these variables in the same way
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
