// Command authclient lets the conformance suite drive the gateway as an OAuth client.
// It acts as an operator and their browser, and knows nothing of OAuth itself.
//
//	authclient GATEWAY SERVER
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

func main() {
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(gateway, server string) error {
	name := strings.ReplaceAll(os.Getenv("MCP_CONFORMANCE_SCENARIO"), "/", "-")
	definition := fmt.Sprintf(`{"name":%q,"url":%q,"startup_mode":"active","pin_tools":false,"protocol":"2026-07-28",`+
		`"oauth":{"client_metadata_url":"https://conformance-test.local/client-metadata.json"}}`, name, server)
	for _, key := range []string{"client_id", "client_secret"} {
		if given := gjson.Get(os.Getenv("MCP_CONFORMANCE_CONTEXT"), key); given.Exists() {
			definition, _ = sjson.SetRaw(definition, "oauth."+key, given.Raw)
		}
	}
	if strings.Contains(name, "client-credentials") {
		definition, _ = sjson.Set(definition, "oauth.grant", "client_credentials")
	}
	if _, err := send(http.MethodPost, gateway+"/admin/upstreams", definition); err != nil {
		return err
	}
	logins := 0
	for _, method := range []string{"tools/list", "tools/call"} {
		for {
			answer, err := ask(gateway+"/mcp/"+name, method)
			if err != nil {
				return err
			}
			if !answer.Get("error").Exists() {
				break
			}
			logins++
			if answer.Get("error.data.action").Str != "login" || logins > 3 {
				return errors.New(answer.Raw)
			}
			if err := login(gateway + "/admin/upstreams/" + name + "/login"); err != nil {
				return err
			}
		}
	}
	return nil
}

func login(action string) error {
	begun, err := send(http.MethodPost, action, "")
	if err == nil {
		_, err = send(http.MethodGet, begun.Get("url").Str, "") // the suite's issuers approve at once, and redirect
	}
	return err
}

func ask(endpoint, method string) (gjson.Result, error) {
	const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	header, params := []string{"Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", method}, meta
	if method == "tools/call" {
		header, params = append(header, "Mcp-Name", "test-tool"), `"name":"test-tool","arguments":{},`+meta
	}
	return send(http.MethodPost, endpoint, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s}}`, method, params), header...)
}

func send(method, address, body string, header ...string) (gjson.Result, error) {
	req, err := http.NewRequest(method, address, strings.NewReader(body)) //nolint:noctx // the suite ends the process
	if err != nil {
		return gjson.Result{}, err
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return gjson.Result{}, err
	}
	defer res.Body.Close()
	answer, err := io.ReadAll(res.Body)
	if err == nil && res.StatusCode/100 != 2 {
		err = fmt.Errorf("HTTP %d: %s", res.StatusCode, answer)
	}
	return gjson.ParseBytes(answer), err
}
