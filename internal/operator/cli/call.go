package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/protocol/era"
	"example.com/breakwater/internal/protocol/wire"
	"example.com/breakwater/internal/upstream"
)

func callCommand(g *remote) *cobra.Command {
	key, asJSON := "", false
	command := &cobra.Command{
		Use:   "call NAME TOOL [ARGUMENT...]",
		Short: "Call a tool through the gateway, as a client would",
		Long: `Call a tool through the gateway, as a client would.

An argument is KEY=TEXT or KEY:=JSON. You can also give all arguments as one JSON object, or - to read it from standard input.`,
		Example: "  breakwater call docs search query=sessions limit:=5",
		Args:    cobra.MinimumNArgs(2), ValidArgsFunction: g.completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			arguments, err := argumentsOf(args[2:], cmd.InOrStdin())
			if err != nil {
				return err
			}
			result, err := g.call(cmd.Context(), cmp.Or(key, os.Getenv("BREAKWATER_CALLER_KEY")), args[0], args[1], arguments)
			if err != nil {
				return err
			}
			if asJSON {
				fmt.Fprintln(cmd.OutOrStdout(), formatJSON([]byte(result.Raw)))
			} else {
				printContent(cmd.OutOrStdout(), result)
			}
			if result.Get("isError").Bool() {
				return exit(1)
			}
			return nil
		},
	}
	command.Flags().StringVar(&key, "key", "", "a caller's key or JWT (default $BREAKWATER_CALLER_KEY, or the sign-in from signin)")
	command.Flags().BoolVar(&asJSON, "json", false, "print the whole result")
	return command
}

func argumentsOf(words []string, stdin io.Reader) (string, error) {
	if len(words) == 1 && (words[0] == "-" || strings.HasPrefix(strings.TrimSpace(words[0]), "{")) {
		if words[0] != "-" {
			stdin = strings.NewReader(words[0])
		}
		text, err := io.ReadAll(io.LimitReader(stdin, wire.MaxBody))
		if err == nil && (!json.Valid(text) || !gjson.ParseBytes(text).IsObject()) {
			err = errors.New("the arguments are not one valid JSON object")
		}
		return string(text), err
	}
	arguments := config.Definition{}
	for _, word := range words {
		key, value, ok := strings.Cut(word, "=")
		key, raw := strings.CutSuffix(key, ":")
		switch {
		case !ok || key == "" || raw && !json.Valid([]byte(value)):
			return "", fmt.Errorf("%.80q is neither KEY=TEXT nor KEY:=JSON", word)
		case arguments[key] != nil:
			return "", fmt.Errorf("%.80q is given twice", key)
		case raw:
			arguments[key] = json.RawMessage(value)
		default:
			arguments[key] = quoted(value)
		}
	}
	return arguments.String(), nil
}

// call calls a tool in a legacy session, which works with an upstream of either era.
func (g *remote) call(ctx context.Context, key, name, tool, arguments string) (gjson.Result, error) {
	if err := g.locate(ctx); err != nil {
		return gjson.Result{}, err
	}
	conn := config.Connection{URL: g.at("mcp", name).String()}
	key, err := g.bearerToken(ctx, key)
	if err != nil {
		return gjson.Result{}, err
	}
	if key != "" {
		conn.Headers = map[string]string{"Authorization": "Bearer " + strings.TrimSpace(key)}
	}
	transport, err := upstream.NewTransport(conn, upstream.DialTCP)
	if err != nil {
		return gjson.Result{}, err
	}
	defer transport.Close()
	transport.Secrets = nil // the gateway's own errors name the upstream, which is part of this URL
	client := upstream.Client{Transport: transport}
	handshake, err := client.Initialize(ctx, era.InitializeParams(era.NoCapabilities))
	defer client.EndSession(ctx, handshake.Session)
	if err != nil {
		return gjson.Result{}, g.explainCall(err, name, "the tool was not called")
	}
	answer, err := client.Call(ctx, handshake.Session, wire.CallTool, `{"name":`+wire.Quote(tool)+`,"arguments":`+arguments+`}`)
	if err != nil {
		return gjson.Result{}, g.explainCall(err, name, "the tool may or may not have run")
	}
	if answer.Failed {
		return gjson.Result{}, errors.New(sanitize(answer.ErrorText()))
	}
	return answer.Get("result"), nil
}

// explainCall returns the message for a failed request to the named upstream. If the
// gateway may have acted on the request, consequence tells the user what that means for the tool.
func (g *remote) explainCall(err error, name, consequence string) error {
	e := upstream.AsError(err)
	switch {
	case e == nil:
		return err
	case e.Body.Failed:
		return errors.New(sanitize(e.Body.ErrorText()))
	case e.Fault == upstream.Unreachable:
		return g.unreachable(cmp.Or[error](e.Err, e))
	case e.Fault == upstream.Unauthorized:
		return errors.New("the gateway needs a valid caller's key, not the admin token; use --key or BREAKWATER_CALLER_KEY")
	case e.Status == http.StatusNotFound:
		return fmt.Errorf("the gateway has no upstream called %.80q", name)
	case e.MayHaveRun():
		return errors.New(sanitize("the gateway " + e.Description + ", so " + consequence))
	default:
		return errors.New(sanitize("the gateway " + e.Description))
	}
}

// printContent prints a result's content, or its JSON if there is none. Text is sanitized only for a terminal.
func printContent(out io.Writer, result gjson.Result) {
	content := result.Get("content").Array()
	if len(content) == 0 {
		fmt.Fprintln(out, formatJSON([]byte(result.Raw)))
	}
	for _, block := range content {
		text := block.Get("text").Str
		if kind := block.Get("type").Str; kind != "text" {
			text = "(" + sanitize(kind) + " content; --json shows it)"
		} else if isTerminal(out) {
			text = sanitizeLines(text)
		}
		fmt.Fprintln(out, text)
	}
}
