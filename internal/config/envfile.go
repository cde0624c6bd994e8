package config

import (
	"fmt"
	"regexp"
	"strings"
)

// A .env file is read as editors read it. The Go libraries for such files also expand $NAME, which would change a password with a dollar sign.

// assignment matches NAME=VALUE. A value in quotes may span lines, and a comment may follow it. Its groups are
// the name, the value in double quotes, the value in single quotes, and the rest of the line if there are no quotes.
var assignment = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?([^\s#=]+)[ \t]*=` +
	`(?:[ \t]*(?:"((?:\\"|[^"])*)"|'([^']*)')[ \t]*(?:#.*)?|(.*))$`)

// trailingComment needs a space before the #, which can also be a part of a password or a URL.
var trailingComment = regexp.MustCompile(`[ \t]#.*`)

// doubleQuoted leaves other backslashes alone, since they usually belong to a Windows path. A path with \n in it needs single quotes.
var doubleQuoted = strings.NewReplacer(`\n`, "\n", `\"`, `"`)

// parseEnvFile returns the variables of a .env file, each as NAME=VALUE.
func parseEnvFile(text string) (env []string) {
	for _, match := range assignment.FindAllStringSubmatch(strings.ReplaceAll(text, "\r\n", "\n"), -1) {
		name, inDouble, inSingle, bare := match[1], match[2], match[3], match[4]
		bare = strings.TrimSpace(trailingComment.ReplaceAllString(bare, ""))
		env = append(env, name+"="+doubleQuoted.Replace(inDouble)+inSingle+bare) // only one of the three is set
	}
	return env
}

// readEnv is the setter of envFile. The env key overrides the file's variables.
func (b *Bridged) readEnv(v value) error {
	data, err := readFile(v.path())
	if err == nil {
		data, err = decodeText(data)
	}
	if err != nil {
		return missingError(fmt.Sprintf("cannot read %s: %v", v.written, err))
	}
	b.Env = append(parseEnvFile(string(data)), b.Env...)
	return nil
}
