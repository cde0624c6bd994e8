package config

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Other programs use the same file with other key names. This file converts those to the gateway's before any value is read.

var (
	topKeys = []string{"mcpServers", "defaults", "callers", "jwt", "max_tool_name", "notify_url"}
	// foreignTopKeys are other programs' settings. Keys in camel case are recognized without this list.
	foreignTopKeys = []string{
		"inputs", "sandbox", "preferences", "projects", "theme", "general", "ui", "tools", "model", "security", "privacy", "telemetry", "ide", "context", "env",
		"permissions", "hooks", "listen", "data_dir", "enable_tray", "debug_search", "top_k", "tools_limit", "tool_response_limit", "call_tool_timeout", "logging",
		"environment", "read_only_mode", "disable_management", "allow_server_add", "allow_server_remove", "enable_prompts", "check_server_repo", "docker_isolation",
		"api_key", "registries", "features", "tls", "tokenizer", "checkpointing", "mcp", "advanced", "output", "experimental", "extensions",
	}
	// foreignKeys control what a client shows or asks, so the gateway ignores them silently.
	foreignKeys = []string{
		"autoApprove", "alwaysAllow", "timeout", "trust", "description", "authProviderType", "icon", "dev", "gallery",
		"version", "source", "watchPaths", "sandboxEnabled", "created", "updated", "isolation", "name", "oauth.callbackPort", "oauth.redirect_uri",
		"oauth.redirectUri", "oauth.pkce_enabled", "oauth.enabled",
	}
	// warnedKeys would change what the upstream does, so the gateway warns that it ignores them.
	warnedKeys = []string{"disabledTools", "includeTools", "excludeTools", "tools", "headersHelper"}
	synonyms   = map[string]string{
		"serverUrl": "url", "httpUrl": "url", "transport": "type", "transportType": "type", "working_dir": "cwd", "auth": "oauth",
		"oauth.clientId": "client_id", "oauth.CLIENT_ID": "client_id", "oauth.clientSecret": "client_secret", "oauth.CLIENT_SECRET": "client_secret",
		"oauth.authorizationUrl": "auth_url", "oauth.tokenUrl": "token_url",
	}
	transports = []string{"http", "streamable-http", "streamableHttp", "streamable_http", "sse", "stdio", "local"}
)

// foreignTopKey reports whether a top-level key is another program's, and not a misspelling of one of the gateway's.
func foreignTopKey(key string) bool {
	ours := slices.Concat(topKeys, slices.Collect(maps.Keys(new(Upstream).keys())))
	if _, edits := nearest(key, ours); edits <= 2 {
		return slices.Contains(foreignTopKeys, key)
	}
	return key == "$schema" || strings.HasPrefix(key, "x-") || slices.Contains(foreignTopKeys, key) ||
		strings.ContainsFunc(key, func(c rune) bool { return unicode.IsUpper(c) || c == '.' })
}

// servers returns the upstreams of a block or a list, each with a valid name.
func (p *parser) servers(block entry) []entry {
	servers := p.serverEntries(block)
	lines := map[string]int{}
	for i, e := range servers {
		if checkName(e.key) != nil && slug(e.key) != "" {
			servers[i].key = slug(e.key)
		}
		if line, taken := lines[servers[i].key]; taken {
			p.fail(e.line, "the name %q is already taken on line %d", servers[i].key, line)
		}
		lines[servers[i].key] = e.line
	}
	return servers
}

func (p *parser) serverEntries(block entry) (servers []entry) {
	if block.value.shape == shapeScalar {
		return p.block(block.key, block.value) // which reports the mistake
	}
	servers = slices.Clone(block.value.entries)
	for _, item := range block.value.items {
		if name := find(item.entries, "name"); name != nil && name.shape == shapeScalar {
			servers = append(servers, entry{name.text, item.line, item})
		} else {
			p.fail(item.line, "each item of %s needs a name", block.key)
		}
	}
	return servers
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func slug(written string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(written), "-"), "-")
	if name == "" && strings.ContainsFunc(written, unicode.IsLetter) { // its letters are not Latin
		return fmt.Sprintf("server-%08x", crc32.ChecksumIEEE([]byte(written)))
	}
	return name[:min(len(name), 64)]
}

func find(entries []entry, key string) *node {
	if i := slices.IndexFunc(entries, func(e entry) bool { return e.key == key }); i >= 0 {
		return entries[i].value
	}
	return nil
}

func scalarEntry(key, text string, line int) entry {
	return entry{key, line, &node{shape: shapeScalar, line: line, text: text}}
}

// normalize returns an upstream's entries with the gateway's own key names.
func (p *parser) normalize(entries []entry) (own []entry) {
	var mode entry
	for _, e := range renameKeys("", entries) {
		// Some programs write an empty command for an HTTP server, and an empty url for a stdio server.
		placeholder := (e.key == "command" || e.key == "url") && e.value.shape == shapeScalar && e.value.text == "" && len(entries) > 1
		switch {
		case e.key == "disabled", e.key == "enabled", e.key == "quarantined":
			var on bool
			p.scalar(new(string), e.key, e.value, into(&on, flag))
			if e.key == "disabled" && on || e.key == "enabled" && !on {
				mode = scalarEntry("startup_mode", string(Disabled), e.line)
			} else if e.key == "quarantined" && on && mode.value == nil {
				mode = scalarEntry("startup_mode", string(Quarantined), e.line)
			}
		case e.key == "protocol" && slices.Contains(transports, e.value.text):
			own = append(own, entry{"type", e.line, e.value})
		case e.key == "oauth" && e.value.shape == shapeMap:
			own = append(own, entry{e.key, e.line, &node{shape: shapeMap, line: e.line, entries: renameKeys("oauth.", e.value.entries)}})
		case !placeholder:
			own = append(own, e)
		}
	}
	if mode.value != nil {
		own = inherit([]entry{mode}, own)
	}
	return unwrapMCPRemote(own)
}

// ignoredKeysWarning returns the warning for an entry that uses any of warnedKeys, or "".
func ignoredKeysWarning(entries []entry) string {
	var keys []string
	for _, e := range entries {
		everything := len(e.value.items) == 1 && e.value.items[0].text == "*"
		if slices.Contains(warnedKeys, e.key) && (len(e.value.items) > 0 || e.value.text != "") && !everything {
			keys = append(keys, e.key)
		}
	}
	if keys == nil {
		return ""
	}
	return "the gateway ignores " + strings.Join(keys, " and ") + "; callers' allow and deny rules hide tools, and headers sets headers"
}

func renameKeys(prefix string, entries []entry) (own []entry) {
	for _, e := range entries {
		e.key = cmp.Or(synonyms[prefix+e.key], e.key)
		if !slices.Contains(foreignKeys, prefix+e.key) && !slices.Contains(warnedKeys, prefix+e.key) && !strings.HasPrefix(e.key, "x-") {
			own = append(own, e)
		}
	}
	return own
}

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
	if at < 0 || at == len(words)-1 || !strings.Contains(words[at+1].text, "://") && !strings.Contains(words[at+1].text, "${") {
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
		case option != "--allow-http" && option != "--debug" && option != "--silent" && strings.Trim(option, "0123456789") != "":
			return entries
		}
	}
	others := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.key == "type" || slices.Contains(processKeys, e.key) })
	return inherit(direct, others)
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
