package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream/state"
)

const approveHelp = "skip the quarantine, and accept the tools as they are now"

func addCommand(g *remote) *cobra.Command {
	var headers, keys []string
	approve := false
	command := &cobra.Command{
		Use:     "add NAME URL",
		Short:   "Add an upstream, which stays quarantined until it is approved",
		Example: `  breakwater add docs https://docs.example.com/mcp -H "Authorization: Bearer $TOKEN" --set call_timeout=1m`,
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := definitionOf(args[1], headers, keys)
			if err != nil {
				return err
			}
			if approve && d["startup_mode"] == nil {
				d["startup_mode"] = quoted(string(config.Active))
			}
			added, err := fetch[admin.Upstream](cmd.Context(), g, withFirstCheck(addRequest(args[0], d)))
			if err != nil {
				return err
			}
			out := screenOf(cmd.OutOrStdout())
			if added.State != state.Quarantined {
				out.entry(added.Entry)
				return nil
			}
			out.table(rowOf(added.Entry))
			fmt.Fprintln(out, "  To read its tools first: breakwater tools", sanitize(added.Name))
			return nil
		},
	}
	command.Flags().StringArrayVarP(&headers, "header", "H", nil, "a header to send to the upstream, as 'Name: value'")
	command.Flags().StringArrayVar(&keys, "set", nil, "any other key of the config file, as KEY=VALUE; an object is JSON")
	command.Flags().BoolVar(&approve, "approve", false, approveHelp)
	return command
}

func quoted(text string) json.RawMessage { return json.RawMessage(wire.Quote(text)) }

func definitionOf(url string, headers, keys []string) (config.Definition, error) {
	d := config.Definition{"url": quoted(url)}
	if len(headers) > 0 {
		parsed, err := parseHeaders(headers)
		if err != nil {
			return nil, err
		}
		if d["headers"], err = json.Marshal(parsed); err != nil {
			return nil, err
		}
	}
	for _, pair := range keys {
		switch key, value, ok := strings.Cut(pair, "="); {
		case !ok || key == "name":
			return nil, errors.New("--set takes KEY=VALUE, with a key of the config file")
		case d[key] != nil:
			return nil, fmt.Errorf("%s is given twice", key)
		case json.Valid([]byte(value)):
			d[key] = json.RawMessage(value)
		default:
			d[key] = quoted(value)
		}
	}
	return d, nil
}

// parseHeaders never quotes a header in an error, since a header may hold a secret.
func parseHeaders(lines []string) (map[string]string, error) {
	headers := map[string]string{}
	for _, line := range lines {
		name, value, ok := strings.Cut(line, ":")
		name = http.CanonicalHeaderKey(strings.TrimSpace(name))
		if !ok || name == "" || headers[name] != "" {
			return nil, errors.New("--header takes 'Name: value', with each name once")
		}
		headers[name] = strings.TrimSpace(value)
	}
	return headers, nil
}

func addRequest(name string, d config.Definition) request {
	d["name"] = quoted(name)
	return post([]byte(d.String()), "admin", "upstreams")
}

func (g *remote) add(ctx context.Context, name string, d config.Definition) (admin.Upstream, error) {
	return fetch[admin.Upstream](ctx, g, addRequest(name, d))
}

func removeCommand(g *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove an added upstream, with its tokens and approvals",
		Args:  cobra.ExactArgs(1), ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := g.send(cmd.Context(), del("admin", "upstreams", args[0]))
			if err == nil {
				screenOf(cmd.OutOrStdout()).line(good, args[0], "Removed")
			}
			return err
		},
	}
}
