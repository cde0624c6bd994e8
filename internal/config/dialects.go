package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Other programs describe a server with other keys. This file converts those keys to the gateway's before any value is read.

var (
	// foreignKeys control what a client shows or asks, so the gateway ignores them without a warning.
	foreignKeys = []string{
		"autoApprove", "alwaysAllow", "timeout", "trust", "description", "authProviderType", "icon", "dev", "gallery",
		"version", "source", "watchPaths", "created", "updated", "name", "bundled", "display_name", "filterMapping",
		"startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec", "required", "connectionTimeout", "initTimeout",
		"startup", "stderr", "chatMenu", "iconPath", "serverInstructions", "requiresOAuth",
		"oauth.callbackPort", "oauth.callback_port", "oauth.redirect_uri", "oauth.redirectUri", "oauth.pkce_enabled", "oauth.enabled",
	}
	// credentialHelpers are programs that make a server's credentials. The gateway runs none, and warns of that.
	credentialHelpers = []string{"headersHelper", "http_headers_helper"}
	// synonyms maps other programs' keys to the gateway's. A key inside the oauth block has the prefix "oauth.".
	synonyms = map[string]string{
		"serverUrl": "url", "httpUrl": "url", "baseUrl": "url", "uri": "url", "transport": "type", "transportType": "type", "http_headers": "headers",
		"cmd": "command", "environment": "env", "envs": "env", "env_file": "envFile", "working_dir": "cwd", "working_directory": "cwd", "workingDirectory": "cwd",
		"auth": "oauth", "oauth.clientId": "client_id", "oauth.CLIENT_ID": "client_id", "oauth.clientSecret": "client_secret", "oauth.CLIENT_SECRET": "client_secret",
		"oauth.authorizationUrl": "auth_url", "oauth.authorization_url": "auth_url", "oauth.tokenUrl": "token_url", "oauth.scope": "scopes",
		"enable": "enabled", "isActive": "enabled", "active": "enabled", "disable": "disabled",
	}
	// stateKeys are flags that stand for startup_mode.
	stateKeys  = []string{"disabled", "enabled", "quarantined"}
	transports = []string{"http", "streamable-http", "streamableHttp", "streamable_http", "sse", "stdio", "local"}
	// nestingKeys hold a block of keys that the gateway has in the entry itself.
	nestingKeys = []string{"transport", "command", "requestOptions", "options"}
)

func ownKey(prefix, key string) string { return cmp.Or(synonyms[prefix+key], key) }

// flatten lifts the members of nested blocks into the entry.
func flatten(entries []entry) (flat []entry) {
	for _, e := range entries {
		if e.value.shape != shapeMap || !slices.Contains(nestingKeys, e.key) {
			flat = append(flat, e)
			continue
		}
		for _, member := range e.value.entries {
			if e.key == "command" && member.key == "path" {
				member.key = "command"
			}
			flat = append(flat, member)
		}
	}
	return flat
}

// renameKeys replaces synonyms, and drops comments and foreignKeys. prefix is "" or "oauth.".
func renameKeys(prefix string, entries []entry) (own []entry) {
	for _, e := range entries {
		e.key = ownKey(prefix, e.key)
		if !slices.Contains(foreignKeys, prefix+e.key) && !isComment(e.key) {
			own = append(own, e)
		}
	}
	return own
}

// normalize returns an upstream's entries with the gateway's own key names.
func (p *entryParser) normalize(entries []entry) (own []entry) {
	entries = renameKeys("", flatten(entries))
	for _, e := range entries {
		// Some programs write an empty command for an HTTP server, and an empty url for a stdio server, or no type.
		placeholder := slices.Contains([]string{"command", "url", "type"}, e.key) && e.value.isEmpty() && len(entries) > 1
		filters, isFilter := foreignFilter(e)
		switch {
		case isFilter:
			own = append(own, filters...)
		case slices.Contains(credentialHelpers, e.key):
			p.u.Warning = "the gateway does not run " + e.key + "; give the values in headers"
		case !placeholder && !slices.Contains(stateKeys, e.key):
			own = append(own, p.convert(e)...)
		}
	}
	own = mergeBlocks(mergeBlocks(own, "headers"), "env")
	if mode := p.stateOf(entries); mode != nil {
		own = inherit(mode, own)
	}
	includes := slices.DeleteFunc(slices.Clone(own), func(e entry) bool { return e.key != "include_tools" })
	if len(includes) > 1 {
		p.u.cannotRestrict(includes[1].line, "a second list of the tools to include")
	}
	return unwrapMCPRemote(splitCommand(own))
}

// convert returns the gateway's entries that stand for an entry of another program.
func (p *entryParser) convert(e entry) []entry {
	bearerHeader := func(token string) []entry {
		return []entry{blockEntry("headers", e.line, []entry{scalarEntry("Authorization", "Bearer "+token, e.line)})}
	}
	isScalar := e.value.shape == shapeScalar
	isSwitch := e.value.isTrue() || e.value.isFalse() || e.value.text == "oauth" || e.value.text == "none"
	switch {
	case e.key == "protocol" && slices.Contains(transports, e.value.text), e.key == "type" && isScalar:
		return transportOf(p.u, e)
	case e.key == "oauth" && isSwitch: // it only says whether to sign in, which discovery finds out
		return nil
	case e.key == "oauth" && e.value.shape == shapeMap:
		return []entry{blockEntry(e.key, e.line, renameKeys("oauth.", e.value.entries))}
	case e.key == "headers" && e.value.shape == shapeMap:
		return []entry{blockEntry(e.key, e.line, slices.DeleteFunc(slices.Clone(e.value.entries), isProtocolHeader))}
	case e.key == "bearer_token_env_var" && isScalar:
		return bearerHeader("${" + e.value.text + "}")
	case slices.Contains([]string{"bearer_token", "bearerToken"}, e.key) && isScalar:
		return bearerHeader(e.value.text)
	case e.key == "env_http_headers":
		var headers []entry
		for _, header := range p.block(e.key, e.value) {
			headers = append(headers, p.ifSet(header.key, header.value)...)
		}
		return []entry{blockEntry("headers", e.line, headers)}
	case e.key == "env_vars", e.key == "env_keys":
		var env []entry
		for _, name := range e.value.items {
			env = append(env, p.ifSet(name.text, name)...)
		}
		return []entry{blockEntry("env", e.line, env)}
	}
	return []entry{e}
}

// ifSet returns an entry whose value is the named variable, or nil if the variable is unset.
func (p *entryParser) ifSet(key string, variable *node) []entry {
	if content, _ := p.origin.Getenv(variable.text); content == "" {
		return nil
	}
	return []entry{scalarEntry(key, "${"+variable.text+"}", variable.line)}
}

// isProtocolHeader reports whether a header only repeats what the gateway sends by itself.
func isProtocolHeader(header entry) bool {
	named := strings.EqualFold(header.key, "Accept") || strings.EqualFold(header.key, "Content-Type")
	return named && (strings.Contains(header.value.text, "application/json") || strings.Contains(header.value.text, "text/event-stream"))
}

// transportOf returns the type entry for another program's name of a transport.
func transportOf(u *Upstream, e entry) []entry {
	written := fold(e.value.text)
	if written == "remote" || written == "" { // the URL shows which kind of HTTP it is
		return nil
	}
	if strings.HasPrefix(written, "streamable") || strings.HasPrefix(written, "http") {
		written = "http"
	}
	if slices.Contains(transports, written) {
		return []entry{scalarEntry("type", written, e.line)}
	}
	if _, misspelled := nearMiss(written, transports); misspelled || strings.Contains(written, "$") {
		return []entry{scalarEntry("type", e.value.text, e.line)} // the setter of type reports the typo, or reads the variable
	}
	u.Problem = fmt.Sprintf("line %d: the gateway has no transport %.40q; it speaks http, sse and stdio", e.line, e.value.text)
	return nil
}

// stateOf returns the startup_mode entry that an entry's flags stand for, or nil.
func (p *entryParser) stateOf(entries []entry) (mode []entry) {
	for _, e := range entries {
		if !slices.Contains(stateKeys, e.key) || e.value.shape == shapeNull {
			continue
		}
		read := false
		p.scalar(&p.u.Problem, e.key, e.value, func(v value) error {
			on, err := flag(v)
			read = err == nil
			disables := e.key == "disabled" && on || e.key == "enabled" && !on
			if read && disables {
				mode = []entry{scalarEntry("startup_mode", string(Disabled), e.line)}
			} else if e.key == "quarantined" && on && mode == nil {
				mode = []entry{scalarEntry("startup_mode", string(Quarantined), e.line)}
			}
			return err
		})
		p.u.restrictionUnread = p.u.restrictionUnread || !read
	}
	return mode
}

// mergeBlocks merges all blocks under a key into the first of them.
func mergeBlocks(entries []entry, key string) (merged []entry) {
	first := -1
	for _, e := range entries {
		switch isBlock := e.key == key && e.value.shape == shapeMap; {
		case isBlock && first >= 0:
			merged[first] = blockEntry(key, merged[first].line, slices.Concat(merged[first].value.entries, e.value.entries))
		case isBlock:
			first, merged = len(merged), append(merged, e)
		default:
			merged = append(merged, e)
		}
	}
	return merged
}

// splitCommand moves the arguments of a command that is a list, or a plain line of words, into args.
func splitCommand(entries []entry) []entry {
	command, args := find(entries, "command"), find(entries, "args")
	if command == nil {
		return entries
	}
	words, hasArgs := command.items, args != nil && !args.isEmpty()
	if fields := strings.Fields(command.text); !hasArgs && isPlainCommandLine(fields) {
		for _, field := range fields {
			words = append(words, scalarNode(field, command.line))
		}
	}
	if len(words) == 0 {
		return entries
	}
	if hasArgs {
		words = slices.Concat(words, args.asList())
	}
	return inherit([]entry{{"command", command.line, words[0]}, {"args", command.line, &node{shape: shapeList, line: command.line, items: words[1:]}}}, entries)
}

// isPlainCommandLine reports whether words are a program's name and its arguments. A path may have spaces of its own, and quotes need a shell.
func isPlainCommandLine(words []string) bool {
	hasQuote := func(word string) bool { return strings.ContainsAny(word, `"'`) }
	return len(words) > 1 && !strings.ContainsAny(words[0], `/\$`) && !slices.ContainsFunc(words, hasQuote)
}
