package config

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// tomlStart matches a document whose first line, comments aside, is a table's header or an assignment.
var tomlStart = regexp.MustCompile(`^(?:\s*#.*\n)*\s*(?:\[\[?\s*[A-Za-z_][^\]\n,]*\]|[\w.-]+\s*=)`)

// parseTOML has the library check the document, and then walks its syntax tree, which unlike the decoded value has lines.
func parseTOML(data []byte) (*node, error) {
	if err := toml.Unmarshal(data, new(map[string]any)); err != nil {
		// The library quotes a malformed number, which may be a secret without its quotes.
		message, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), ": strconv")
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := located.Position()
			message = fmt.Sprintf("line %d: %s", line, message)
		}
		return nil, fmt.Errorf("not valid TOML: %s", message)
	}
	t := &tomlTree{data: data, line: 1, members: map[tomlMember]*node{}}
	root := &node{shape: shapeMap, line: 1}
	var syntax unstable.Parser
	syntax.Reset(data)
	for table := root; syntax.NextExpression(); {
		switch expression := syntax.Expression(); expression.Kind {
		case unstable.Table:
			table = t.descend(root, expression.Key())
		case unstable.ArrayTable:
			list := t.descend(root, expression.Key())
			table = &node{shape: shapeMap, line: t.line}
			list.shape, list.items = shapeList, append(list.items, table)
		default:
			t.assign(table, expression)
		}
	}
	return root, syntax.Error()
}

// tomlTree converts values in the order of the document, counting lines as it goes.
type tomlTree struct {
	data         []byte
	offset, line int
	members      map[tomlMember]*node
}

type tomlMember struct {
	table *node
	key   string
}

func (t *tomlTree) moveTo(n *unstable.Node) {
	if offset := int(n.Raw.Offset); offset > t.offset { // an array has no offset
		t.line += bytes.Count(t.data[t.offset:offset], []byte("\n"))
		t.offset = offset
	}
}

// descend returns the node that a dotted key names, and creates what is missing.
func (t *tomlTree) descend(table *node, key unstable.Iterator) *node {
	for key.Next() {
		t.moveTo(key.Node())
		if len(table.items) > 0 { // a key below an array of tables belongs to its last table
			table = table.items[len(table.items)-1]
		}
		member := tomlMember{table, string(key.Node().Data)}
		if t.members[member] == nil {
			t.members[member] = &node{shape: shapeMap, line: t.line}
			table.entries = append(table.entries, entry{member.key, t.line, t.members[member]})
		}
		table = t.members[member]
	}
	return table
}

func (t *tomlTree) assign(table *node, keyValue *unstable.Node) {
	t.fill(t.descend(table, keyValue.Key()), keyValue.Value())
}

func (t *tomlTree) fill(n *node, value *unstable.Node) {
	t.moveTo(value)
	n.line = t.line
	switch children := value.Children(); value.Kind {
	case unstable.InlineTable:
		n.shape = shapeMap
		for children.Next() {
			t.assign(n, children.Node())
		}
	case unstable.Array:
		n.shape = shapeList
		for children.Next() {
			item := new(node)
			t.fill(item, children.Node())
			n.items = append(n.items, item)
		}
	case unstable.Integer:
		n.shape, n.text = shapeScalar, strings.ReplaceAll(string(value.Data), "_", "")
	default:
		n.shape, n.text = shapeScalar, string(value.Data)
	}
}
