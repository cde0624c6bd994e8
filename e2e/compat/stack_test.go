//go:build compat

package compat

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

const stackTemplate = "infra/template.yaml"

func TestStackParametersAreKept(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release, current build) {
		oldStack, newStack := release.readDocument(t, stackTemplate), current.readDocument(t, stackTemplate)
		released := stackNames(oldStack)
		requireFound(t, released, 25, "parameter RedisUrl (String)", "output Url")
		assertKept(t, "stack parameters or outputs", released, stackNames(newStack))

		for name, value := range asObject(newStack["Parameters"]) {
			newParameter, oldParameter := asObject(value), asObject(asObject(oldStack["Parameters"])[name])
			wasRequired := oldParameter != nil && oldParameter["Default"] == nil
			assert.True(t, wasRequired || newParameter["Default"] != nil, "parameter %s needs a default, since released deployments do not set it", name)
			if allowed := newParameter["AllowedValues"]; allowed != nil && oldParameter != nil {
				assert.NotNil(t, oldParameter["AllowedValues"], "parameter %s took any value in the release", name)
				assert.Subset(t, allowed, asList(oldParameter["AllowedValues"]), "released values of parameter %s have gone", name)
			}
		}
	})
}

func stackNames(template object) names {
	found := names{}
	for name, parameter := range asObject(template["Parameters"]) {
		found.add(fmt.Sprintf("parameter %s (%s)", name, asObject(parameter)["Type"]))
	}
	for name := range asObject(template["Outputs"]) {
		found.add("output " + name)
	}
	return found
}
