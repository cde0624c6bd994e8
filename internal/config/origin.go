package config

import (
	"cmp"
	"path/filepath"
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

	// notInDir is set for a document that is not a file in Dir, such as an inline one.
	notInDir bool
	// noFiles says why the document cannot refer to files, or is nil if it can.
	noFiles error
}

// resolve returns a scalar of the document with its variables replaced.
func (o Origin) resolve(n *node) (value, error) {
	written := o.canonical(n)
	if fileReference.MatchString(written) {
		return value{}, foreignError("the gateway does not read {file:…}; put a ${VARIABLE} in its place")
	}
	text, err := expand(written, o.lookup)
	if err != nil {
		return value{}, err
	}
	return value{
		text: strings.TrimSpace(text), untrimmed: text, written: written,
		dir: o.Dir, home: o.home(), noFiles: o.noFiles, unexpanded: !n.script && o.seemsToRefer(written),
	}, nil
}

// editorSubfolders are where editors keep the file within their own folder, as in .kiro/settings.
var editorSubfolders = []string{"settings", "mcp", "mcpServers", "agents", "cli-agents"}

// processDir is where a stdio server starts: the project's root if the file is in an editor's folder, such as .vscode, and otherwise Dir.
func (o Origin) processDir() string {
	dir, err := filepath.Abs(o.Dir)
	if err != nil || o.notInDir {
		return o.Dir
	}
	if slices.Contains(editorSubfolders, filepath.Base(dir)) {
		dir = filepath.Dir(dir)
	}
	if name := filepath.Base(dir); strings.HasPrefix(name, ".") && name != ".breakwater" && name != ".config" {
		return filepath.Dir(dir)
	}
	return o.Dir
}

// home returns the user's home directory, or "" if it is not known.
func (o Origin) home() string {
	if o.Getenv == nil {
		return ""
	}
	home, _ := o.Getenv("HOME")
	profile, _ := o.Getenv("USERPROFILE")
	return cmp.Or(home, profile)
}

// lookup returns an environment variable, or else one of the variables that editors define.
func (o Origin) lookup(name string) (string, bool) {
	if content, set := o.Getenv(name); set {
		return content, true
	}
	switch name {
	case "userHome":
		return o.home(), o.home() != ""
	case "workspaceFolder", "workspaceRoot", "workspacePath", "CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT":
		dir, err := filepath.Abs(o.processDir())
		return dir, err == nil
	case "workspaceFolderBasename":
		dir, err := filepath.Abs(o.processDir())
		return filepath.Base(dir), err == nil
	case "extensionPath":
		dir, err := filepath.Abs(o.Dir)
		return dir, err == nil
	case "pathSeparator":
		return string(filepath.Separator), true
	}
	return "", false
}
