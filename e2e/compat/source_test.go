//go:build compat

package compat

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// readFile returns a file of the build's source tree.
func (b build) readFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(b.source, name))
	require.NoError(t, err)
	return data
}

// object is a YAML or JSON object. Looking up a key that a nil object lacks is safe.
type object = map[string]any

// readDocument parses a YAML or JSON file of the build's source tree.
func (b build) readDocument(t *testing.T, name string) (document object) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal(b.readFile(t, name), &document), name)
	return document
}

// asObject returns nil for a value that is not an object.
func asObject(value any) object {
	o, _ := value.(object)
	return o
}

// asList returns nil for a value that is not a list.
func asList(value any) []any {
	list, _ := value.([]any)
	return list
}

// resolve returns the object that a $ref such as "#/components/schemas/Time" points at, or nil for none.
func resolve(document object, ref any) object {
	pointer, isRef := ref.(string)
	if !isRef {
		return nil
	}
	for key := range strings.SplitSeq(strings.TrimPrefix(pointer, "#/"), "/") {
		document = asObject(document[key])
	}
	return document
}

// literalsByPackage returns the string literals of the build's Go code by directory, leaving out tests and their helpers.
func (b build) literalsByPackage(t *testing.T) map[string]names {
	t.Helper()
	packages := map[string]names{}
	require.NoError(t, fs.WalkDir(os.DirFS(b.source), ".", func(name string, _ fs.DirEntry, err error) error {
		if name == "e2e" || name == "internal/testing" {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		dir := path.Dir(name)
		if packages[dir] == nil {
			packages[dir] = names{}
		}
		addLiterals(packages[dir], b.readFile(t, name))
		return nil
	}))
	return packages
}

func addLiterals(literals names, code []byte) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(code)), code, nil, 0)
	for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
		if literal, err := strconv.Unquote(text); kind == token.STRING && err == nil {
			literals.add(literal)
		}
	}
}

// findInLiterals returns every match of a pattern in the string literals of the build's Go code.
func (b build) findInLiterals(t *testing.T, pattern string) names {
	t.Helper()
	found, re := names{}, regexp.MustCompile(pattern)
	for _, literals := range b.literalsByPackage(t) {
		for literal := range literals {
			for _, match := range re.FindAllString(literal, -1) {
				found.add(match)
			}
		}
	}
	return found
}
