package handler

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/testing/apitest"
)

func TestOpenAPIDocumentHasExactlyTheRoutes(t *testing.T) {
	document := apitest.Load(t)
	var served, documented, actions []string
	for _, route := range operatorRoutes(Options{}, new(access)) {
		for method := range route.methods {
			served = append(served, method+" "+strings.ReplaceAll(route.path, ":.+}", "}"))
		}
	}
	for path, item := range document.Paths {
		for method := range item.Operations {
			documented = append(documented, strings.ToUpper(method)+" "+path)
		}
	}
	require.ElementsMatch(t, served, documented)

	for _, action := range admin.Actions() {
		actions = append(actions, string(action))
	}
	require.ElementsMatch(t, actions, document.Components.Schemas["Action"].Enum)
}
