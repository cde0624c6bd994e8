//go:build compat

package compat

import (
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/testing/releasetest"
)

func TestExportedGoNamesAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		released := exportedNames(t, release)
		requireFound(t, released, 200, "handler.New", "handler.Options.Log", "statestore.Store.Define", "program cmd/local")
		assertKept(t, "exported Go names", released, exportedNames(t, current))
	})
}

// exportedNames returns the programs under cmd, and every name that another module can import from a build.
// It reads the compiler's export data, so a name may move behind a type alias or into an embedded type.
func exportedNames(t *testing.T, b build) names {
	t.Helper()
	const module = "example.com/breakwater/"
	found := names{}
	var libraries []string
	for path, name := range listPackages(t, b, "{{.Name}}", "./...") {
		switch {
		case name == "main" && strings.HasPrefix(path, module+"cmd/"):
			found.add("program " + strings.TrimPrefix(path, module))
		case name != "main" && !slices.Contains(strings.Split(path, "/"), "internal"):
			libraries = append(libraries, path)
		}
	}

	exportFiles := listPackages(t, b, "{{.Export}}", append([]string{"-export"}, libraries...)...)
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exportFiles[path]) })
	for _, path := range libraries {
		pkg, err := packages.Import(path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if declared := pkg.Scope().Lookup(name); declared.Exported() {
				addDeclaration(found, strings.TrimPrefix(path, module)+"."+name, declared)
			}
		}
	}
	return found
}

// listPackages runs `go list`, and returns one field of each package by its import path.
func listPackages(t *testing.T, b build, field string, args ...string) map[string]string {
	t.Helper()
	output, err := releasetest.RunTool(b.source, "go", append([]string{"list", "-trimpath", "-buildvcs=false", "-f", "{{.ImportPath}} " + field}, args...)...)
	require.NoError(t, err)
	packages := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		packages[path] = value
	}
	return packages
}

// addDeclaration adds a name, and for a type also its exported methods and fields.
func addDeclaration(found names, name string, declared types.Object) {
	found.add(name)
	if _, isType := declared.(*types.TypeName); !isType {
		return
	}
	// A pointer to an interface has no methods, and a value lacks those of its pointer.
	for _, receiver := range []types.Type{declared.Type(), types.NewPointer(declared.Type())} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				found.add(name + "." + method.Obj().Name())
			}
		}
	}
	addStructFields(found, name, declared.Type())
}

// addStructFields adds the exported fields of a struct, and those that are promoted from its embedded fields.
func addStructFields(found names, name string, typ types.Type) {
	if pointer, isPointer := typ.Underlying().(*types.Pointer); isPointer {
		typ = pointer.Elem()
	}
	structure, isStruct := typ.Underlying().(*types.Struct)
	if !isStruct {
		return
	}
	for field := range structure.Fields() {
		if field.Exported() {
			found.add(name + "." + field.Name())
		}
		if field.Embedded() {
			addStructFields(found, name, field.Type())
		}
	}
}
