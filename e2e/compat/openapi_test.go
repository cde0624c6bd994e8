//go:build compat

package compat

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestOpenAPIDocumentKeepsItsNames(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		released := readOpenAPI(t, release).names()
		requireFound(t, released, 500, "GET /health 200 .upstreams[].health.level", "GET /admin/events ?cursor", "PUT /admin/upstreams/{name}/token request .access_token")
		assertKept(t, "operations, parameters, fields or values in docs/openapi.yaml", released, readOpenAPI(t, current).names())
	})
}

// openAPI is a build's docs/openapi.yaml.
type openAPI struct{ document object }

// operation is one method of one path. Its parameters include those of the path.
type operation struct {
	method, path string
	parameters   []object
	definition   object
}

func readOpenAPI(t *testing.T, b build) openAPI {
	t.Helper()
	return openAPI{b.readDocument(t, "docs/openapi.yaml")}
}

// follow returns the object that value refers to, or else value itself.
func (api openAPI) follow(value any) object {
	if referred := resolve(api.document, asObject(value)["$ref"]); referred != nil {
		return referred
	}
	return asObject(value)
}

// operations returns all operations, ordered by path.
func (api openAPI) operations() (operations []operation) {
	paths := asObject(api.document["paths"])
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		item := asObject(paths[path])
		for _, method := range httpMethods {
			op := operation{method: method, path: path, definition: asObject(item[strings.ToLower(method)])}
			if op.definition == nil {
				continue
			}
			for _, parameter := range slices.Concat(asList(item["parameters"]), asList(op.definition["parameters"])) {
				op.parameters = append(op.parameters, api.follow(parameter))
			}
			operations = append(operations, op)
		}
	}
	return operations
}

// names names everything by the operation that it belongs to, so that a schema may be renamed or split.
func (api openAPI) names() names {
	found := names{}
	for _, op := range api.operations() {
		name := op.method + " " + op.path
		found.add(name)
		for _, parameter := range op.parameters {
			api.addFields(found, fmt.Sprint(name, " ?", parameter["name"]), asObject(parameter["schema"]))
		}
		api.addBody(found, name+" request ", op.definition["requestBody"])
		for status, response := range asObject(op.definition["responses"]) {
			api.addBody(found, name+" "+status+" ", response)
		}
	}
	return found
}

func (api openAPI) addBody(found names, prefix string, body any) {
	for _, media := range asObject(api.follow(body)["content"]) {
		api.addFields(found, prefix, asObject(asObject(media)["schema"]))
	}
}

// addFields adds the path of a schema, of each field below it, and of each value that it enumerates.
func (api openAPI) addFields(found names, path string, schema object) {
	if schema == nil {
		return
	}
	found.add(path)
	api.addFields(found, path, resolve(api.document, schema["$ref"]))
	api.addFields(found, path+"[]", asObject(schema["items"]))
	for _, alternative := range slices.Concat(asList(schema["oneOf"]), asList(schema["anyOf"]), asList(schema["allOf"])) {
		api.addFields(found, path, asObject(alternative))
	}
	for field, property := range asObject(schema["properties"]) {
		api.addFields(found, path+"."+field, asObject(property))
	}
	for _, field := range asList(schema["required"]) {
		found.add(fmt.Sprint(path, ".", field))
	}
	for _, value := range asList(schema["enum"]) {
		found.add(fmt.Sprintf("%s = %q", path, value))
	}
}
