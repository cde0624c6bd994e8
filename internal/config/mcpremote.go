package config

import (
	"path"
	"slices"
	"strings"
)

// unwrapMCPRemote replaces an mcp-remote command, which lets a stdio-only client reach a URL, with that
// URL. If the command has an option that may matter, other than headers and the transport, it is kept.
func unwrapMCPRemote(entries []entry) []entry {
	command, args := find(entries, "command"), find(entries, "args")
	if command == nil || args == nil {
		return entries
	}
	words := append([]*node{command}, args.items...)
	at := slices.IndexFunc(words, func(n *node) bool {
		name, _, _ := strings.Cut(path.Base(n.text), "@")
		return name == "mcp-remote"
	})
	if at < 0 || at == len(words)-1 || !mayBeURL(words[at+1].text) {
		return entries
	}
	address, headers, env := words[at+1], &node{shape: shapeMap, line: args.line}, find(entries, "env")
	direct := []entry{scalarEntry("url", withEnv(address.text, env), address.line), {"headers", args.line, headers}}
	for rest := words[at+2:]; len(rest) > 0; rest = rest[1:] {
		switch option := rest[0].text; {
		case option == "--header" && len(rest) > 1:
			rest = rest[1:]
			name, value, _ := strings.Cut(rest[0].text, ":")
			headers.entries = append(headers.entries, scalarEntry(strings.TrimSpace(name), withEnv(value, env), rest[0].line))
		case option == "--transport" && len(rest) > 1:
			rest = rest[1:]
			if rest[0].text == "sse-only" {
				direct = append(direct, scalarEntry("type", "sse", rest[0].line))
			}
		case !isHarmlessOption(option):
			return entries
		}
	}
	others := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.key == "type" || slices.Contains(processKeys, e.key) })
	return inherit(direct, others)
}

func mayBeURL(text string) bool { return strings.Contains(text, "://") || strings.Contains(text, "${") }

// isHarmlessOption reports whether an argument of mcp-remote can be dropped. A number is its port for OAuth callbacks.
func isHarmlessOption(option string) bool {
	isPort := strings.Trim(option, "0123456789") == ""
	return isPort || slices.Contains([]string{"--allow-http", "--debug", "--silent"}, option)
}

// withEnv fills in the variables that an entry sets for its own process.
func withEnv(text string, env *node) string {
	if env != nil {
		for _, e := range env.entries {
			text = strings.ReplaceAll(text, "${"+e.key+"}", e.value.text)
		}
	}
	return text
}
