package local

import (
	"strings"
	"text/template"
)

// welcome is what a user needs in order to make a first call.
type welcome struct {
	URL       string
	Store     string
	Upstreams []string
	// Demo is the demo server's address, if it is running.
	Demo string
}

var welcomeText = template.Must(template.New("").Parse(`Breakwater is listening on {{.URL}}

  Store     {{.Store}}
  Dashboard {{.URL}}/ui
  Health    {{.URL}}/health
{{- range .Upstreams}}
  Upstream  {{$.URL}}/mcp/{{.}}
{{- else}}
  The config has no upstreams.
{{- end}}
{{if .Demo}}
Call the demo's echo tool:

  curl -s {{.URL}}/mcp/demo \
    -H 'Mcp-Protocol-Version: 2026-07-28' -H 'Mcp-Method: tools/call' -H 'Mcp-Name: echo' \
    -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"message":"hello"},
         "_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}'
{{end}}
{{- if .Upstreams}}
Give this to an MCP client:

  { "mcpServers": { "breakwater": { "type": "http", "url": "{{.URL}}/mcp" } } }
{{end}}
{{- if .Demo}}
Watch a deploy. The demo's server stops for 5 s while a client keeps calling, and no call fails:

  curl -N -X POST {{.Demo}}/redeploy

Watch an outage. Within 40 s flaky turns unstable, has its circuit opened, and is auto-disabled:

  curl -X POST {{.Demo}}/break     # or /hang
  curl {{.URL}}/health/flaky
  curl -X POST {{.Demo}}/mend
  curl -X POST {{.URL}}/admin/upstreams/flaky/enable

To serve your own upstreams, run this again with their mcpServers file as its argument.
{{end}}
`))

func (w welcome) String() string {
	var text strings.Builder
	if err := welcomeText.Execute(&text, w); err != nil {
		return err.Error()
	}
	return text.String()
}
