package config

import (
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

var variableUse = regexp.MustCompile(`\$\{(?:env:)?([A-Za-z_]\w*)(?::-|\})`)

// systemVariable matches the variables that programs need in order to run. docs/bridge.md lists them.
var systemVariable = regexp.MustCompile(`(?i)^(PATH|HOME|USER|LOGNAME|SHELL|TERM|PWD|HOSTNAME|TMPDIR|TZ|LANG|LANGUAGE|LC_\w+|XDG_\w+|` +
	`(HTTP|HTTPS|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|REQUESTS_CA_BUNDLE|` +
	`PATHEXT|COMSPEC|SYSTEM(ROOT|DRIVE)|WINDIR|TEMP|TMP|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA|PROGRAM(FILES|DATA))$`)

// variablesIn returns the variables that are set and that a part of the file refers to, apart from system variables.
func (o Origin) variablesIn(root *node) map[string]string {
	values := map[string]string{}
	seen := map[*node]bool{} // YAML aliases share nodes
	var walk func(*node)
	walk = func(n *node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, match := range variableUse.FindAllStringSubmatch(o.canonical(n), -1) {
			if content, set := o.Getenv(match[1]); set && !systemVariable.MatchString(match[1]) {
				values[foldVariable(match[1])] = content
			}
		}
		for _, item := range n.items {
			walk(item)
		}
		for _, e := range n.entries {
			walk(e.value)
		}
	}
	walk(root)
	return values
}

// foldVariable returns a variable's name in the form in which the operating system compares it.
func foldVariable(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// Environment returns a stdio server's environment, given the gateway's. The server inherits
// neither the gateway's settings nor the variables that only other parts of the config use.
func (b Bridged) Environment(gateway []string) []string {
	inherited := slices.DeleteFunc(slices.Clone(gateway), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return strings.HasPrefix(name, envPrefix) || slices.Contains(b.withheld, foldVariable(name))
	})
	return append(inherited, b.Env...)
}

// SameServer reports whether two entries start the same server. They may differ in the variables that are withheld from it.
func (b Bridged) SameServer(other Bridged) bool {
	b.withheld, b.Shown = other.withheld, other.Shown
	return reflect.DeepEqual(b, other)
}

// divideVariables sorts the variables that the file uses into the server's own and those that are withheld from it.
func (b *Bridged) divideVariables(inFile []string, inEntry map[string]string) {
	for _, name := range inFile {
		if content, own := inEntry[name]; own {
			b.variables = append(b.variables, name+"="+content)
		} else {
			b.withheld = append(b.withheld, name)
		}
	}
}

// withholding returns a copy that also withholds the variables of a newer file, except those that the server's own entry uses.
func (b Bridged) withholding(inFile []string) *Bridged {
	b.withheld = slices.Clone(b.withheld)
	for _, name := range inFile {
		own := slices.ContainsFunc(b.variables, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
		if !own && !slices.Contains(b.withheld, name) {
			b.withheld = append(b.withheld, name)
		}
	}
	return &b
}
