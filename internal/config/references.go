package config

import (
	"regexp"
	"strings"
)

// Other programs refer to variables in other ways. This file rewrites those as ${NAME}.

var (
	// otherReference matches {env:NAME} and ${{ secrets.NAME }}, with the dollar signs in front.
	otherReference = regexp.MustCompile(`(\$*)\{(?:env:(\w+)|\{ *secrets\.(\w+) *\})\}`)
	// bareReference matches a $NAME that is the whole value, or the token after "Bearer ".
	bareReference = regexp.MustCompile(`(^\s*|\b(?i:Bearer) +)\$([A-Za-z_]\w*)(\s*)$`)
	bareName      = regexp.MustCompile(`(?:^|[^$])\$([A-Za-z_]\w*)`)
	placeholder   = regexp.MustCompile(`\{\{[A-Z][A-Z0-9_]*\}\}`)
	fileReference = regexp.MustCompile(`(?:^|[^$])\{file:[^{}]+\}`)
)

// canonical returns a value's text with each reference that the gateway follows in the form ${NAME}.
func (o Origin) canonical(n *node) string {
	if !strings.ContainsAny(n.text, "${") {
		return n.text
	}
	text := otherReference.ReplaceAllStringFunc(n.text, func(written string) string {
		match := otherReference.FindStringSubmatch(written)
		dollars, envName, secretName := match[1], match[2], match[3]
		switch {
		case dollars == "" && envName != "":
			return "${" + envName + "}"
		case dollars == "$" && secretName != "":
			return "${" + secretName + "}"
		default:
			return written
		}
	})
	if match := bareReference.FindStringSubmatch(text); match != nil && !n.script {
		if content, _ := o.Getenv(match[2]); content != "" {
			return bareReference.ReplaceAllString(text, "$1$${$2}$3")
		}
	}
	return text
}

// seemsToRefer reports whether canonical text still has something that its author may take for a variable.
func (o Origin) seemsToRefer(text string) bool {
	for _, match := range bareName.FindAllStringSubmatch(text, -1) {
		if _, set := o.Getenv(match[1]); set || match[1] == strings.ToUpper(match[1]) {
			return true
		}
	}
	return bareReference.MatchString(text) || placeholder.MatchString(text)
}
