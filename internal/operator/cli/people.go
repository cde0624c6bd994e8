package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"example.com/breakwater/internal/operator/admin"
	"example.com/breakwater/internal/operator/signin"
)

func signinCommand(g *remote) *cobra.Command {
	noBrowser := false
	command := &cobra.Command{
		Use:   "signin",
		Short: "Sign in to a gateway that has sso, in the browser",
		Long: `Sign in to a gateway that has sso, in the browser.

The other commands then act as you, unless BREAKWATER_ADMIN_TOKEN or BREAKWATER_VIEWER_TOKEN is set. The browser has to run on this machine.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if err := g.locate(ctx); err != nil {
				return err
			}
			err := g.signIn().SignIn(ctx, func(address string) {
				fmt.Fprintf(cmd.ErrOrStderr(), "Sign in here, within 10 minutes:\n\n  %s\n\n", sanitize(address))
				if !noBrowser {
					openBrowser(ctx, address)
				}
			})
			if err != nil {
				return err
			}
			if g.token != "" {
				screenOf(cmd.ErrOrStderr()).line(warning, "The other commands use the token in the environment. Unset it to use this sign-in.")
			}
			me, err := fetch[admin.Me](ctx, &remote{url: g.url}, get("admin", "me"))
			if err == nil {
				screenOf(cmd.OutOrStdout()).me(me)
			}
			return err
		},
	}
	command.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the address to open")
	return command
}

func (g *remote) signIn() signin.Gateway { return signin.Gateway{URL: g.url} }

func (s screen) me(me admin.Me) {
	signedIn := "Signed in"
	if who := cmp.Or(me.Email, string(me.Name)); who != "" {
		signedIn += " as " + who
	}
	if me.Role == "" {
		s.line(warning, signedIn+". You can call tools, but none of your groups has a role.")
	} else {
		s.line(good, signedIn+", with the role "+string(me.Role)+".")
	}
}

func signoutCommand(g *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "signout",
		Short: "End the sign-in from signin",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := g.locate(cmd.Context()); err != nil {
				return err
			}
			wasSignedIn, err := g.signIn().SignOut(cmd.Context())
			if err == nil && wasSignedIn {
				screenOf(cmd.OutOrStdout()).line(good, "Signed out.")
			} else if err == nil {
				screenOf(cmd.OutOrStdout()).line(neutral, "You were not signed in to this gateway.")
			}
			return err
		},
	}
}

func callersCommand(g *remote) *cobra.Command {
	remove, limit := "", 0
	command := &cobra.Command{
		Use:     "callers [SEARCH]",
		Short:   "List who has signed in or connected an account, or remove someone",
		Example: "  breakwater callers @example.com\n  breakwater callers --remove ana@example.com",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			out := screenOf(cmd.OutOrStdout())
			if cmd.Flags().Changed("remove") {
				name, err := g.callerName(cmd.Context(), remove)
				if err == nil {
					_, err = g.send(cmd.Context(), del("admin", "callers", name))
				}
				if err == nil {
					out.line(good, "The caller's sign-ins, sessions and accounts have ended. To keep it out, also take away its key, or its access at the provider.")
				}
				return err
			}
			r := get("admin", "callers")
			r.query = url.Values{"search": args, "limit": {strconv.Itoa(limit)}}
			page, err := fetch[admin.CallerPage](cmd.Context(), g, r)
			for err == nil && len(page.Callers) == 0 && page.Next != "" { // the gateway searches only so many callers at a time
				r.query.Set("cursor", page.Next)
				page, err = fetch[admin.CallerPage](cmd.Context(), g, r)
			}
			if err != nil {
				return err
			}
			out.callers(page.Callers)
			if page.Next != "" {
				fmt.Fprintln(cmd.ErrOrStderr(), "There may be more. Give a part of a name or of an email, or use --limit.")
			}
			return nil
		},
	}
	command.Flags().StringVar(&remove, "remove", "", "end all that the caller with this `NAME` or email has")
	command.Flags().IntVarP(&limit, "limit", "n", 100, "how many callers to list")
	return command
}

func (s screen) callers(callers []admin.Caller) {
	if len(callers) == 0 {
		s.line(neutral, "There are none.")
		return
	}
	rows := []row{{cells: []string{"EMAIL", "CLIENTS", "ACCOUNTS", "NAME"}}}
	for _, c := range callers {
		rows = append(rows, row{cells: []string{cmp.Or(c.Email, "-"), strconv.Itoa(c.Clients), cmp.Or(strings.Join(c.Accounts, ","), "-"), string(c.Name)}})
	}
	s.table(rows...)
}

// callerName returns the name of the one caller who has an email. Any other text is returned as it is.
func (g *remote) callerName(ctx context.Context, email string) (string, error) {
	if !strings.Contains(email, "@") || strings.ContainsAny(email, "#:") {
		return email, nil
	}
	var names []string
	r := get("admin", "callers")
	r.query = url.Values{"search": {email}}
	for more := true; more; {
		page, err := fetch[admin.CallerPage](ctx, g, r)
		if err != nil {
			return "", err
		}
		for _, c := range page.Callers {
			if strings.EqualFold(c.Email, email) {
				names = append(names, string(c.Name))
			}
		}
		more = page.Next != ""
		r.query.Set("cursor", page.Next)
	}
	if len(names) != 1 {
		return "", fmt.Errorf("%d callers have the email %.200q; `breakwater callers` shows their names", len(names), email)
	}
	return names[0], nil
}
