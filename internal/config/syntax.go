package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText returns a file's text as UTF-8, without a byte-order mark.
func decodeText(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// parseSyntax reads a document in any of the encodings and formats.
func parseSyntax(data []byte, name string) (*node, error) {
	data, err := decodeText(data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, errors.New("the file is not text in UTF-8, or in UTF-16 with a byte-order mark; save it as UTF-8")
	}
	if bytes.IndexByte(data, '\n') < 0 {
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	root, err := parseFormat(data, strings.ToLower(filepath.Ext(name)))
	if err != nil {
		return nil, explainPasted(data, err)
	}
	return root, nil
}

// explainPasted names the cause of a syntax error if it is typical of text copied from a web page.
func explainPasted(data []byte, err error) error {
	if bytes.HasPrefix(bytes.TrimSpace(data), []byte("```")) {
		return errors.New("it begins with a Markdown code fence; remove the lines with ```")
	}
	if before, _, found := bytes.Cut(data, []byte("\u00a0")); found {
		return fmt.Errorf("%w; line %d has a no-break space, so type that again", err, 1+bytes.Count(before, []byte("\n")))
	}
	return err
}

// parseFormat reads YAML or TOML if the extension says so. Otherwise it goes by how
// the document begins: like TOML, like JSON with comments, or else as YAML.
func parseFormat(data []byte, ext string) (*node, error) {
	switch {
	case ext == ".yaml", ext == ".yml":
		return parseYAML(data)
	case ext == ".toml", tomlStart.Match(data):
		return parseTOML(data)
	case bytes.IndexAny(bytes.TrimSpace(data), "{[/") == 0:
		return parseJSON(data)
	}
	return parseYAML(data)
}

func parseJSON(data []byte) (*node, error) {
	// The parser wants a newline after a closing line comment.
	data = append(slices.Clip(bytes.TrimRight(data, " \t\r\n")), '\n')
	root, err := hujson.Parse(data)
	if err != nil {
		// The parser quotes a malformed value, which may be a secret.
		where, _, quoted := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), "invalid literal: ")
		if quoted {
			where += "a value is malformed; look for missing quotes or a stray backslash"
		}
		return nil, fmt.Errorf("not valid JSON: %s", where)
	}
	return (&jsonTree{data: data, line: 1}).convert(root), nil
}

// jsonTree converts values in the order of the document, counting lines as it goes.
type jsonTree struct {
	data         []byte
	offset, line int
}

func (t *jsonTree) convert(value hujson.Value) *node {
	t.line += bytes.Count(t.data[t.offset:value.StartOffset], []byte("\n"))
	t.offset = value.StartOffset
	n := &node{shape: shapeList, line: t.line}
	switch v := value.Value.(type) {
	case *hujson.Object:
		n.shape = shapeMap
		for _, member := range v.Members {
			key := t.convert(member.Name)
			n.entries = append(n.entries, entry{key.text, key.line, t.convert(member.Value)})
		}
	case *hujson.Array:
		for _, element := range v.Elements {
			n.items = append(n.items, t.convert(element))
		}
	case hujson.Literal:
		n.shape, n.text = shapeScalar, v.String()
		if v.Kind() == 'n' {
			n.shape, n.text = shapeNull, ""
		}
	}
	return n
}

var yamlHints = strings.NewReplacer("yaml: ", "",
	"found character that cannot start any token", "indent with spaces and not tabs, and quote text that begins with @, % or `")

func parseYAML(data []byte) (*node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return &node{shape: shapeNull, line: 1}, nil
		case errors.Is(err, io.EOF):
			return yamlTree{}.convert(root)
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %s", yamlHints.Replace(err.Error()))
		case len(doc.Content) == 0 || doc.Content[0].Tag == "!!null":
			continue
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document begins here; keep everything in one", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

// yamlTree converts each node once, so aliases cost nothing however they nest.
// A nil value marks a node that is being converted.
type yamlTree map[*yaml.Node]*node

func (t yamlTree) convert(y *yaml.Node) (*node, error) {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	if n, seen := t[y]; seen {
		if n == nil {
			return nil, fmt.Errorf("line %d: the anchor %q contains itself", y.Line, y.Anchor)
		}
		return n, nil
	}
	t[y] = nil
	n := &node{shape: shapeScalar, line: y.Line, text: y.Value}
	var err error
	switch {
	case y.Kind == yaml.MappingNode:
		n.shape = shapeMap
		n.entries, err = t.entries(y)
	case y.Kind == yaml.SequenceNode:
		n.shape, n.items = shapeList, make([]*node, len(y.Content))
		for i := 0; i < len(y.Content) && err == nil; i++ {
			n.items[i], err = t.convert(y.Content[i])
		}
	case y.Tag == "!!null":
		n.shape, n.text = shapeNull, ""
	}
	t[y] = n
	return n, err
}

// entries returns a mapping's own entries, and those it merges in with "<<".
func (t yamlTree) entries(mapping *yaml.Node) ([]entry, error) {
	var own []entry
	var merged []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		default:
			n, err := t.convert(value)
			if err != nil {
				return nil, err
			}
			own = append(own, entry{key.Value, key.Line, n})
		}
	}
	for _, y := range merged {
		base, err := t.convert(y)
		if err != nil {
			return nil, err
		}
		if base.shape != shapeMap {
			return nil, fmt.Errorf("line %d: << merges blocks of keys, not %s", y.Line, base.shape)
		}
		own = inherit(own, base.entries)
	}
	return own, nil
}
