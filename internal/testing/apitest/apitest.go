// Package apitest calls the admin API, and validates every answer against docs/openapi.yaml.
package apitest

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"example.com/breakwater/internal/testing/mcptest"
)

// Document holds the parts of the OpenAPI document that tests look at.
type Document struct {
	Paths      map[string]Path
	Components struct {
		Schemas map[string]struct{ Enum []string }
	}

	mu       sync.Mutex
	compiler *jsonschema.Compiler
}

// Path holds a route's operations by their method, in lower case.
type Path struct {
	Parameters yaml.Node
	Operations map[string]Operation `yaml:",inline"`
}

// Operation holds its responses by their status.
type Operation struct {
	Responses map[string]struct {
		Ref     string `yaml:"$ref"`
		Content yaml.Node
	}
}

var load = sync.OnceValues(func() (*Document, error) {
	text, err := readFromRoot("docs/openapi.yaml")
	if err != nil {
		return nil, err
	}
	d := &Document{compiler: jsonschema.NewCompiler()}
	d.compiler.AssertFormat()
	var tree any
	if err := yaml.Unmarshal(text, &tree); err != nil {
		return nil, err
	}
	if err := yaml.Unmarshal(text, d); err != nil {
		return nil, err
	}
	return d, d.compiler.AddResource("mem:///openapi", tree)
})

// readFromRoot reads a file of the module from any of its packages. It searches upwards for go.mod,
// since a source file's own path is not known under -trimpath.
func readFromRoot(name string) ([]byte, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return os.ReadFile(filepath.Join(dir, name))
}

// Load returns the document.
func Load(tb testing.TB) *Document {
	tb.Helper()
	d, err := load()
	require.NoError(tb, err)
	return d
}

// Operator is a client of one instance's health and admin routes.
type Operator struct {
	tb     testing.TB
	base   string
	client *mcptest.Client
	// Transcript gets every answer, if it is not nil.
	Transcript io.Writer
}

// NewOperator returns an operator of the gateway at the base URL.
func NewOperator(tb testing.TB, base string) Operator {
	tb.Helper()
	return Operator{tb: tb, base: base, client: mcptest.NewClient(tb)}
}

// With returns the same operator with more header pairs.
func (o Operator) With(header ...string) Operator {
	o.client = o.client.With(header...)
	return o
}

// Do makes a request, such as "GET /health", and fails the test if the document does not allow its answer.
func (o Operator) Do(request string, body ...string) *mcptest.Reply {
	o.tb.Helper()
	method, target, _ := strings.Cut(request, " ")
	reply := o.client.At(o.base+target).Do(method, strings.Join(body, ""))
	require.NoError(o.tb, reply.Err)
	if o.Transcript != nil {
		_, _ = io.WriteString(o.Transcript, reply.Body)
	}
	path, _, _ := strings.Cut(target, "?")
	Load(o.tb).check(o.tb, strings.ToLower(method), path, reply)
	return reply
}

// OK is Do for a request that has to succeed.
func (o Operator) OK(request string, body ...string) *mcptest.Reply {
	o.tb.Helper()
	reply := o.Do(request, body...)
	require.Equal(o.tb, 2, reply.Status/100, "%s: %d %s", request, reply.Status, reply.Body)
	return reply
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

// check validates a reply against the schema for its route and status. An undocumented status has to come with an error body.
func (d *Document) check(tb testing.TB, method, path string, reply *mcptest.Reply) {
	tb.Helper()
	response := "#/components/responses/Error"
	for template, item := range d.Paths {
		operation, served := item.Operations[method]
		if !served || !regexp.MustCompile("^"+placeholder.ReplaceAllString(template, "[^/]+")+"/?$").MatchString(path) {
			continue
		}
		status := strconv.Itoa(reply.Status)
		documented, ok := operation.Responses[status]
		if !ok {
			continue
		}
		switch {
		case documented.Ref != "":
			response = documented.Ref
		case documented.Content.IsZero():
			require.Empty(tb, reply.Body)
			return
		default:
			response = "#/paths/" + strings.ReplaceAll(template, "/", "~1") + "/" + method + "/responses/" + status
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	schema, err := d.compiler.Compile("mem:///openapi" + response + "/content/application~1json/schema")
	require.NoError(tb, err)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(reply.Body))
	require.NoError(tb, err, reply.Body)
	require.NoError(tb, schema.Validate(value), "%s %s: %d %s", method, path, reply.Status, reply.Body)
}
