//go:build conformance

package e2e

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

func helmTemplate(t *testing.T, args ...string) (string, error) {
	t.Helper()
	args = append([]string{"template", "team", "../infra/helm/breakwater", "--values", "testdata/helm-values.yaml"}, args...)
	out, err := exec.CommandContext(t.Context(), "helm", args...).CombinedOutput()
	return string(out), err
}

// manifests are rendered objects, by kind and name, as in "Service/team-breakwater".
type manifests map[string]gjson.Result

func renderChart(t *testing.T) manifests {
	t.Helper()
	text, err := helmTemplate(t)
	require.NoError(t, err, text)
	all, decoder := manifests{}, yaml.NewDecoder(strings.NewReader(text))
	for {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(t, err)
		encoded, err := json.Marshal(document)
		require.NoError(t, err)
		object := gjson.ParseBytes(encoded)
		all[object.Get("kind").Str+"/"+object.Get("metadata.name").Str] = object
	}
}

// variables returns a container's environment as Kubernetes would make it.
func (m manifests) variables(container gjson.Result) map[string]string {
	env := map[string]string{}
	for _, name := range container.Get("envFrom.#.secretRef.name").Array() {
		for key, value := range m["Secret/"+name.Str].Get("stringData").Map() {
			env[key] = value.Str
		}
	}
	for _, variable := range container.Get("env").Array() {
		value := variable.Get("value")
		if ref := variable.Get("valueFrom.secretKeyRef"); ref.Exists() {
			value = m["Secret/"+ref.Get("name").Str].Get("stringData." + ref.Get("key").Str)
		}
		env[variable.Get("name").Str] = value.Str
	}
	return env
}

// start runs a container's command here. local turns the cluster's addresses and paths into this machine's.
func (m manifests) start(t *testing.T, container gjson.Result, local *strings.Replacer) *testkit.Process {
	t.Helper()
	var env, args []string
	for name, value := range m.variables(container) {
		env = append(env, name+"="+local.Replace(value))
	}
	for _, arg := range container.Get("args").Array() {
		args = append(args, local.Replace(arg.Str))
	}
	return breakwater.start(t, env, args...)
}

func TestConformanceOfTheHelmChart(t *testing.T) {
	chart, dir := renderChart(t), t.TempDir()
	pod, bridgePod := chart["Deployment/team-breakwater"].Get("spec.template.spec"), chart["Deployment/team-breakwater-files"].Get("spec.template.spec")
	container, main, admin, bridge := pod.Get("containers.0"), nettest.Reserve(t), nettest.Reserve(t), nettest.Reserve(t)
	local := strings.NewReplacer("redis://redis:6379", redistest.Start(t).URL, "team-breakwater-files:8081", bridge, ":8081", bridge, ":8080", main, ":9090", admin,
		"stdioserver", stdioServer.path(t), container.Get("volumeMounts.0.mountPath").Str, dir)
	for name, text := range chart["ConfigMap/"+pod.Get("volumes.0.configMap.name").Str].Get("data").Map() {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(local.Replace(text.Str)), 0o600))
	}
	chart.start(t, bridgePod.Get("containers.0"), local)
	nettest.Await(t, bridge)
	gateway := chart.start(t, container, local)
	gateway.Await(listeningLog)

	env := chart.variables(container)
	client := mcptest.NewClient(t, "http://"+main+"/mcp/files")
	require.Equal(t, http.StatusUnauthorized, client.Call("pid").Status)
	require.NotEmpty(t, toolText(client.With("Authorization", "Bearer "+env["CI_KEY"]).Open(mcptest.Legacy), "pid"))
	for _, probe := range []string{"startupProbe", "livenessProbe", "readinessProbe"} {
		require.Equal(t, http.StatusOK, get(t, "http://"+main+container.Get(probe+".httpGet.path").Str).Status, probe)
	}
	scrape := chart["ServiceMonitor/team-breakwater"].Get("spec.endpoints.0")
	require.Equal(t, "admin", scrape.Get("port").Str)
	require.Contains(t, get(t, "http://"+admin+scrape.Get("path").Str, "Authorization", "Bearer "+env[scrape.Get("authorization.credentials.key").Str]).Body, "breakwater_store_up 1")

	delay, err := time.ParseDuration(env["BREAKWATER_SHUTDOWN_DELAY"])
	require.NoError(t, err)
	drain, err := time.ParseDuration(env["BREAKWATER_DRAIN_TIMEOUT"])
	require.NoError(t, err)
	require.Greater(t, pod.Get("terminationGracePeriodSeconds").Float(), (delay+drain).Seconds()+2, "calls that outlast the drain get 2 s to send an error")
	gateway.Signal(syscall.SIGTERM)
	require.Zero(t, gateway.Wait())

	for _, spec := range []gjson.Result{pod, bridgePod} {
		require.True(t, spec.Get("securityContext.runAsNonRoot").Bool())
		require.True(t, spec.Get("containers.0.securityContext.readOnlyRootFilesystem").Bool())
	}
	require.Equal(t, "mcp.example.com", chart["Ingress/team-breakwater"].Get("spec.rules.0.host").Str)
	require.Contains(t, chart, "PodDisruptionBudget/team-breakwater")
}

func TestConformanceOfTheHelmChartsRefusals(t *testing.T) {
	for value, want := range map[string]string{
		"image=":                           "set image",
		"publicUrl=":                       "the ingress needs publicUrl",
		"secrets.BREAKWATER_REDIS_URL=":    "the gateway needs BREAKWATER_REDIS_URL",
		"secrets.BREAKWATER_BRIDGE_TOKEN=": "a bridge needs BREAKWATER_BRIDGE_TOKEN",
		"bridges.My_Files.image=x":         "needs a name of up to 22",
	} {
		out, err := helmTemplate(t, "--set", value)
		require.Error(t, err, value)
		require.Contains(t, out, want)
	}
}
