package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"example.com/breakwater/internal/atomicfile"
	"example.com/breakwater/internal/operator/admin"
)

func exportCommand(g *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write a backup of admin states, added upstreams, approvals and encrypted tokens",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			backup, err := g.send(cmd.Context(), get("admin", "backup"))
			switch {
			case err != nil:
				return err
			case !gjson.ValidBytes(backup) || !gjson.GetBytes(backup, "format").Exists():
				return errNoGateway
			case len(args) == 0 || args[0] == "-":
				_, err = fmt.Fprintln(cmd.OutOrStdout(), formatJSON(backup))
			default:
				err = replaceFile(args[0], formatJSON(backup)+"\n")
			}
			for _, name := range gjson.GetBytes(backup, "upstreams.#(unreadable==true)#.name").Array() {
				const text = "The gateway has no key for the secrets of %s. To restore them, you need the key that encrypted them."
				screenOf(cmd.ErrOrStderr()).line(warning, fmt.Sprintf(text, name.Str))
			}
			if lost := len(gjson.GetBytes(backup, "callers.#(unreadable==true)#.key").Array()); lost > 0 {
				screenOf(cmd.ErrOrStderr()).line(warning, fmt.Sprintf("The gateway has no key for %d of the callers' accounts.", lost))
			}
			return err
		},
	}
}

// replaceFile refuses to replace a device or a pipe, such as /dev/stdout.
func replaceFile(path, text string) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; omit FILE to write to standard output", path)
	}
	return atomicfile.Write(path, []byte(text))
}

func restoreCommand(g *remote) *cobra.Command {
	overwrite := false
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Restore from a backup what the gateway does not have (- for standard input)",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var backup []byte
			if args[0] == "-" {
				backup, err = io.ReadAll(cmd.InOrStdin())
			} else {
				backup, err = os.ReadFile(args[0])
			}
			if err != nil {
				return err
			}
			done, err := g.restore(cmd.Context(), backup, overwrite)
			if err != nil {
				return err
			}
			var rows []row
			list := func(level severity, items []string, outcome string) {
				for _, item := range items {
					rows = append(rows, row{level, []string{item, outcome}})
				}
			}
			list(good, done.Restored, "restored")
			list(neutral, done.Kept, "the gateway has its own; --overwrite replaces it")
			list(warning, done.Skipped, "skipped: it is for an upstream, a url or a key that the gateway does not have")
			if rows == nil {
				list(neutral, []string{"The backup holds nothing to restore."}, "")
			}
			screenOf(cmd.OutOrStdout()).table(rows...)
			return nil
		},
	}
	command.Flags().BoolVar(&overwrite, "overwrite", false, "also replace what the gateway has")
	return command
}

func (g *remote) restore(ctx context.Context, backup []byte, overwrite bool) (all admin.Restored, _ error) {
	for _, part := range partsOf(backup, maxRestorePart) {
		req := post(part, "admin", "backup")
		req.query = url.Values{"overwrite": {strconv.FormatBool(overwrite)}}
		done, err := fetch[admin.Restored](ctx, g, req)
		if err != nil {
			return all, err
		}
		all.Restored, all.Kept, all.Skipped = append(all.Restored, done.Restored...), append(all.Kept, done.Kept...), append(all.Skipped, done.Skipped...)
	}
	return all, nil
}

// maxRestorePart fits into a request to Lambda, even in base64.
const maxRestorePart = 3 << 20

// partsOf splits a large backup into parts. The first has all but the callers' accounts. Each of the others has about size bytes of accounts.
func partsOf(backup []byte, size int) [][]byte {
	accounts := gjson.GetBytes(backup, "callers")
	if len(accounts.Raw) <= size || !gjson.ValidBytes(bytes.TrimPrefix(backup, []byte("\uFEFF"))) { // an invalid backup is sent whole, for the gateway to refuse
		return [][]byte{backup}
	}
	upstreams, _ := sjson.DeleteBytes(backup, "callers") // the path is valid
	parts, all := [][]byte{upstreams}, accounts.Array()
	for len(all) > 0 {
		var members []string
		for taken := 0; len(all) > 0 && taken < size; all = all[1:] {
			members, taken = append(members, all[0].Raw), taken+len(all[0].Raw)
		}
		parts = append(parts, fmt.Appendf(nil, `{"format":%s,"upstreams":[],"callers":[%s]}`, gjson.GetBytes(backup, "format").Raw, strings.Join(members, ",")))
	}
	return parts
}

func resealCommand(g *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "reseal",
		Short: "Encrypt all stored secrets with the first key, so that the others can be dropped",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			done, err := fetch[admin.Resealed](cmd.Context(), g, post(nil, "admin", "reseal"))
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "resealed:", done.Count)
			if len(done.Unreadable) > 0 {
				return fmt.Errorf("no key opens the secrets of %s", sanitize(strings.Join(done.Unreadable, ", ")))
			}
			return nil
		},
	}
}
