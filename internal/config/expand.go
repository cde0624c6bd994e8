package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// missingError reports a variable or file that the config refers to and this machine lacks.
type missingError string

func (e missingError) Error() string { return string(e) }

// foreignError reports a reference that only the program that wrote the file can follow.
type foreignError string

func (e foreignError) Error() string { return string(e) }

// foreignReference matches the rest of a reference such as ${process.env.NAME} or ${config:editor.path}.
var foreignReference = regexp.MustCompile(`^(?:[A-Za-z_]\w*[.:][A-Za-z_][\w.:-]*|\{[^{}]*\})\}`)

var reference = regexp.MustCompile(`^(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)

var editorInput = regexp.MustCompile(`^input:([^}]*)\}`)

// expand replaces ${VAR}, ${env:VAR} and ${VAR:-fallback}, and turns $${ into a
// literal ${. It works on parsed values and does not rescan what it inserts, so
// a variable's content is only ever text. An empty variable counts as unset.
func expand(text string, getenv func(string) (string, bool)) (string, error) {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		out.WriteString(before)
		if !found {
			return out.String(), nil
		}
		if strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			text = after
			continue
		}
		if rest, isSeparator := strings.CutPrefix(after, "/}"); isSeparator {
			after = "pathSeparator}" + rest
		}
		match := reference.FindStringSubmatch(after)
		if input := editorInput.FindStringSubmatch(after); input != nil {
			return "", missingError(fmt.Sprintf("only an editor can ask for the input %.80q; put a ${VARIABLE} in its place", input[1]))
		}
		if match == nil && foreignReference.MatchString(after) {
			return "", foreignError("only another program can follow this reference; write ${NAME} for an environment variable")
		}
		if match == nil {
			return "", errors.New("a reference must be written ${NAME} or ${NAME:-fallback}; write $${ for a literal ${")
		}
		content, set := getenv(match[1])
		fallback, hasFallback := strings.CutPrefix(match[2], ":-")
		switch {
		case content != "":
			out.WriteString(content)
		case hasFallback:
			out.WriteString(fallback)
		case set:
			return "", missingError("the environment variable " + match[1] + " is empty")
		default:
			return "", missingError("the environment variable " + match[1] + " is not set")
		}
		text = after[len(match[0]):]
	}
}
