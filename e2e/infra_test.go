package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"example.com/breakwater/internal/config"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestDeploymentsSetOnlyVariablesThatAreRead(t *testing.T) {
	for _, path := range []string{"../infra/template.yaml", "../infra/Dockerfile", "../infra/compose/compose.yaml", "../localstack/setup.sh"} {
		set := regexp.MustCompile(`BREAKWATER_(\w+)`).FindAllStringSubmatch(readFile(t, path), -1)
		require.NotEmpty(t, set, path)
		for _, variable := range set {
			require.Contains(t, config.Variables(), variable[1], path)
		}
	}
}

// stack holds the parts of the template that the code has to agree with.
type stack struct {
	Resources map[string]struct {
		Type       string `yaml:"Type"`
		Properties struct {
			SecretString  string `yaml:"SecretString"`
			Namespace     string `yaml:"Namespace"`
			MetricName    string `yaml:"MetricName"`
			FilterPattern string `yaml:"FilterPattern"`
			Environment   struct {
				Variables map[string]yaml.Node `yaml:"Variables"`
			} `yaml:"Environment"`
		} `yaml:"Properties"`
	} `yaml:"Resources"`
}

func readStack(t *testing.T) (s stack) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(readFile(t, "../infra/template.yaml")), &s))
	return s
}

func TestTemplateAgreesWithTheCode(t *testing.T) {
	resources := readStack(t).Resources
	for _, function := range []string{"Gateway", "HealthJob"} {
		variables := resources[function].Properties.Environment.Variables
		require.NotEmpty(t, variables)
		for name := range variables {
			require.Regexp(t, "^BREAKWATER_", name)
			require.NotEqual(t, "BREAKWATER_ALLOW_ANONYMOUS", name)
		}
	}
	for _, document := range []string{resources["Config"].Properties.SecretString, readFile(t, "../localstack/config.yaml")} {
		sample, err := config.Source(strings.ReplaceAll(document, "${CallerKey}", "arn")).Load()
		require.NoError(t, err)
		require.NoError(t, config.Settings{Lambda: true}.CheckStart(sample), "it names a caller")
		added, err := sample.Define("docs", config.Definition{"url": []byte(`"http://docs"`)})
		require.NoError(t, err)
		require.True(t, added.AutoRecover)
	}
}
