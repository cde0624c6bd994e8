package config

import (
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// This file finds the upstreams in a document, wherever the program that wrote it keeps them.

var (
	topKeys = []string{"mcpServers", "defaults", "callers", "jwt", "sso", "admins", "toolsets", "history", "max_tool_name", "notify_url"}
	// serverPaths lead to a block or a list of servers. A key may hold a whole path, as "amp.mcpServers" does.
	serverPaths = []string{
		"mcpServers", "servers", "mcp_servers", "mcp-servers", "context_servers", "mcp.servers", "mcp.mcpServers", "amp.mcpServers",
		"settings.mcp.servers", "customizations.vscode.mcp.servers",
	}
	// sharedPaths hold servers in some programs, and other settings in others.
	sharedPaths = []string{"mcp", "extensions"}
	// foreignTopKeys are other programs' usual settings, which are ignored without a warning.
	foreignTopKeys = []string{
		"inputs", "sandbox", "preferences", "projects", "theme", "general", "ui", "tools", "model", "security", "privacy", "telemetry", "ide", "context", "env",
		"permissions", "hooks", "listen", "data_dir", "enable_tray", "debug_search", "top_k", "tools_limit", "tool_response_limit", "call_tool_timeout", "logging",
		"environment", "read_only_mode", "disable_management", "allow_server_add", "allow_server_remove", "enable_prompts", "check_server_repo", "docker_isolation",
		"api_key", "registries", "features", "tls", "tokenizer", "checkpointing", "mcp", "advanced", "output", "experimental", "extensions", "globalShortcut",
	}
	// builtInTypes mark an entry as a part of the program that wrote the file, and not a server.
	builtInTypes = []string{"builtin", "platform", "frontend"}
)

// lookup returns the value at a dotted path, and the top-level key that holds it.
func lookup(root *node, path string) (value *node, topKey string) {
	if value := root.at(path); value != nil {
		return value, path
	}
	keys := strings.Split(path, ".")
	return root.at(keys...), keys[0]
}

// serverBlocks returns the blocks of servers, each under the top-level key that holds it.
func serverBlocks(root *node) (blocks []entry) {
	for _, path := range serverPaths {
		if value, topKey := lookup(root, path); value != nil {
			blocks = append(blocks, entry{topKey, value.line, value})
		}
	}
	for _, key := range sharedPaths {
		value, taken := root.at(key), find(blocks, key) != nil
		if value != nil && !taken && holdsServer(value) {
			members := slices.DeleteFunc(slices.Clone(value.entries), func(e entry) bool { return e.value.shape != shapeMap })
			blocks = append(blocks, entry{key, value.line, &node{shape: value.shape, line: value.line, entries: members, items: value.items}})
		}
	}
	return blocks
}

// bareServers returns the servers of a file that has them at its top level.
func bareServers(root *node) []entry {
	candidates := slices.DeleteFunc(slices.Clone(root.entries), func(e entry) bool {
		otherSetting := slices.Contains(foreignTopKeys, e.key) && !isServer(e.value)
		ownSetting := slices.Contains(topKeys, e.key)
		return e.value.shape != shapeMap || otherSetting || ownSetting || isComment(e.key)
	})
	if !holdsServer(&node{entries: candidates}) {
		return nil
	}
	return slices.DeleteFunc(candidates, func(e entry) bool {
		_, misspelled := nearMiss(e.key, topKeys)
		return misspelled && !isServer(e.value)
	})
}

func holdsServer(block *node) bool {
	return slices.ContainsFunc(block.items, isServer) || slices.ContainsFunc(block.entries, func(e entry) bool { return isServer(e.value) })
}

func isServer(n *node) bool {
	return slices.ContainsFunc(flatten(n.entries), func(e entry) bool {
		key := ownKey("", e.key)
		return (key == "url" || key == "command") && e.value.shape != shapeMap
	})
}

// server is an upstream's entry. Its key is a valid name.
type server struct {
	entry
	// writtenName is the name as the file has it.
	writtenName string
}

// servers returns the document's upstreams, and the top-level keys that hold them.
func (p *documentParser) servers(root *node) (servers []server, holders map[string]bool) {
	var entries []entry
	holders = map[string]bool{}
	for _, block := range serverBlocks(root) {
		entries = append(entries, p.serverEntries(block)...)
		holders[block.key] = true
	}
	if len(holders) == 0 {
		entries = bareServers(root)
		for _, e := range entries {
			holders[e.key] = true
		}
	}
	lines := map[string]int{}
	for _, e := range entries {
		isNote := e.value.shape != shapeMap && (isComment(e.key) || strings.HasPrefix(e.key, "_"))
		if isNote || slices.Contains(builtInTypes, e.value.textAt("type")) {
			continue
		}
		s := server{e, e.key}
		if checkName(e.key) != nil && slug(e.key) != "" {
			s.key = slug(e.key)
		}
		if err := checkName(s.key); err != nil {
			p.fail(e.line, "%s", err.Error())
		}
		if line, taken := lines[s.key]; taken {
			p.fail(e.line, "the name %q is already taken on line %d", s.key, line)
		}
		servers, lines[s.key] = append(servers, s), e.line
	}
	return servers, holders
}

func (p *documentParser) serverEntries(block entry) (servers []entry) {
	if block.value.shape == shapeScalar {
		return p.block(block.key, block.value) // which reports the mistake
	}
	servers = slices.Clone(block.value.entries)
	for _, item := range block.value.items {
		switch name := item.textAt("name"); {
		case name != "":
			servers = append(servers, entry{name, item.line, item})
		case item.at("uses") != nil: // it names a server in its editor's own catalogue
			p.ignore("uses", item.line)
		default:
			p.fail(item.line, "each item of %s needs a name", block.key)
		}
	}
	return servers
}

// projectServers reports the servers that Claude Code keeps for single projects, where it adds servers by default.
// They are not read, since each is meant for its own directory, and their names can clash.
func (p *documentParser) projectServers(root *node, hasOtherServers bool) {
	projects := root.at("projects")
	if projects == nil {
		return
	}
	var names []string
	for _, project := range projects.entries {
		if servers := project.value.at("mcpServers"); servers != nil {
			for _, server := range servers.entries {
				names = append(names, fmt.Sprintf("%.64q", server.key))
			}
		}
	}
	if names == nil {
		return
	}
	message := `the servers under "projects" are not read (` + someOf(names) + `); copy those to serve into a top-level "mcpServers" block`
	if hasOtherServers {
		p.warn(projects.line, message)
	} else {
		p.fail(projects.line, "%s", message)
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// slug returns a valid upstream name for a server's name in another program, or "" if there is none.
func slug(written string) string {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(written), "-"), "-")
	if name == "" && strings.ContainsFunc(written, unicode.IsLetter) { // its letters are not Latin
		return fmt.Sprintf("server-%08x", crc32.ChecksumIEEE([]byte(written)))
	}
	return name[:min(len(name), 64)]
}
