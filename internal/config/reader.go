package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// reader reads blocks, lists and single values, and collects what is wrong with them. It knows no keys.
//
// Its methods take what, which names the value in messages, and problem, where the first
// reason is stored why the value is not available on this machine.
type reader struct {
	diagnostics
	// resolve turns a scalar into a value. It is Origin.resolve for a file, and resolveLiteral for the admin API.
	resolve func(*node) (value, error)
}

// block returns the entries of a map, where an empty block may be written as null.
func (r *reader) block(what string, n *node) []entry {
	if n.shape != shapeMap && n.shape != shapeNull {
		r.fail(n.line, "%s must be %s, not %s", what, shapeMap, n.shape)
	}
	firstLine := make(map[string]int, len(n.entries))
	for _, e := range n.entries {
		if line, repeated := firstLine[e.key]; repeated && !isComment(e.key) {
			r.fail(e.line, "%q is already set on line %d", e.key, line)
			continue
		}
		firstLine[e.key] = e.line
	}
	return n.entries
}

// list calls scalar for each item of a list. A single value counts as a list of one.
func (r *reader) list(problem *string, what string, n *node, set setter) {
	for _, item := range n.asList() {
		r.scalar(problem, what, item, set)
	}
}

// members calls scalar for each member of a map.
func (r *reader) members(problem *string, what string, n *node, set setter) {
	for _, member := range r.block(what, n) {
		r.scalar(problem, what+"."+member.key, member.value, func(v value) error {
			v.key = member.key
			return set(v)
		})
	}
}

// scalar reads one value. Wrong text is a mistake. If this machine lacks something, such as a variable, or only another
// program can supply the value, the reason is stored in problem, so that it affects just the section that uses the value.
func (r *reader) scalar(problem *string, what string, n *node, set setter) {
	if n.shape != shapeScalar {
		r.fail(n.line, "%s must be %s, not %s", what, shapeScalar, n.shape)
		return
	}
	v, err := r.resolve(n)
	if v.unexpanded {
		r.keepLiteral(n.line)
	}
	if err == nil {
		err = set(v)
	}
	if _, absent := errors.AsType[missingError](err); absent {
		*problem = cmp.Or(*problem, fmt.Sprintf("%s: %v", what, err))
	} else if _, foreign := errors.AsType[foreignError](err); foreign {
		*problem = cmp.Or(*problem, fmt.Sprintf("line %d: %s: %v", n.line, what, err))
	} else if err != nil {
		r.fail(n.line, "%s: %v", what, err)
	}
}

// readDefinition calls read for each key of a definition from the admin API, and returns the first mistake as a *FieldError.
func readDefinition(d Definition, read func(*reader, entry)) error {
	r := &reader{resolve: resolveLiteral}
	for _, key := range slices.Sorted(maps.Keys(d)) {
		value, err := parseJSON(d[key])
		if err != nil {
			return &FieldError{key, fmt.Sprintf("%s: %v", key, err)}
		}
		read(r, entry{key: key, value: value})
		if len(r.mistakes) > 0 {
			return &FieldError{key, r.mistakes[0].message}
		}
	}
	return nil
}

var errPathFromAPI = errors.New("paths are read only in the config file; send the PEM text itself")

// resolveLiteral returns a scalar as it is written. The admin API must not give access to the gateway's variables or files.
func resolveLiteral(n *node) (value, error) {
	if _, after, found := strings.Cut(n.text, "${"); found && reference.MatchString(after) {
		return value{}, errors.New("variables are read only in the config file; send the value itself")
	}
	return value{text: strings.TrimSpace(n.text), untrimmed: n.text, written: n.text, noFiles: errPathFromAPI}, nil
}

// value is a scalar whose variables have been replaced.
type value struct {
	text string
	// key is the value's name, if it is a member of a map.
	key string
	// written is the text before ${VAR} was replaced. Errors quote this form, so that they show no variable's content.
	written string
	// untrimmed is text with the space around it.
	untrimmed string
	// dir is where a relative path begins, and home what ~ stands for.
	dir, home string
	// noFiles says why a path cannot be read, or is nil.
	noFiles error
	// unexpanded is set if text still has something that looks like a variable.
	unexpanded bool
}

func (v value) path() string {
	path := v.fromHome(v.text)
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(v.dir, path)
}

// fromHome replaces the ~ at the start of a path, as a shell would.
func (v value) fromHome(path string) string {
	rest, hasTilde := strings.CutPrefix(path, "~")
	if !hasTilde || v.home == "" || rest != "" && !os.IsPathSeparator(rest[0]) {
		return path
	}
	return v.home + rest
}

// setter parses a value and stores it.
type setter func(value) error

// into returns the setter that parses a value into a field.
func into[T any](field *T, parse func(value) (T, error)) setter {
	return func(v value) (err error) {
		*field, err = parse(v)
		return err
	}
}
