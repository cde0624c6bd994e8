package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"example.com/breakwater/health"
	"example.com/breakwater/internal/upstream/state"
)

// menu writes a status menu in the subset of the plug-in format that xbar, SwiftBar and Argos share.
type menu struct {
	io.Writer
	gateway *remote
	// command comes before the arguments of each action.
	command []string
}

func newMenu(out io.Writer, g *remote, via string) menu {
	self, _ := os.Executable() // if this fails, the program is looked up in PATH
	m := menu{out, g, []string{cmp.Or(via, self, "breakwater")}}
	if via == "" && g.url != nil && shellSafe.MatchString(g.url.String()) { // an action does not get the plug-in's environment
		m.command = append(m.command, "--url", g.url.String())
	}
	return m
}

// Argos passes an action to a shell without quoting it.
var shellSafe = regexp.MustCompile(`^[\w:./-]+$`)

// A "|" begins an item's settings, and Argos interprets markup and escapes. xbar rejects the settings that turn those off.
var escapeMenuText = strings.NewReplacer("|", "¦", "<", "‹", ">", "›", "&", "＆", `\`, "⧵")

func (m menu) item(depth int, text string, settings ...string) {
	text = strings.TrimLeft(escapeMenuText.Replace(sanitize(text)), "- ")
	fmt.Fprintf(m, "%s%.160s | %s\n", strings.Repeat("--", depth), text, strings.Join(append(settings, "emojize=false", "ansi=false"), " "))
}

func (m menu) marked(s severity, text string) {
	m.item(0, strings.Replace(s.mark, "-", "–", 1)+" "+text, "color="+s.web)
}

func (m menu) show(r health.Report, err error) {
	mark, title, rows := worst(r), "MCP", notices(r)
	if err != nil {
		mark, title, rows = bad, "MCP ?", []row{{bad, []string{err.Error()}}}
	} else if problems := r.Totals.Unhealthy + r.Totals.Degraded; problems > 0 {
		title = fmt.Sprint("MCP ", problems)
	}
	m.marked(mark, title)
	fmt.Fprintln(m, "---")
	for _, notice := range rows {
		m.marked(notice.severity, notice.cells[0])
	}
	for _, e := range r.Upstreams {
		m.upstream(e)
	}
	fmt.Fprintln(m, "---")
	if m.gateway.url != nil && shellSafe.MatchString(m.gateway.at("ui").String()) {
		m.item(0, "Open the dashboard", "href="+m.gateway.at("ui").String())
	}
	m.item(0, "Refresh", "refresh=true")
}

func (m menu) upstream(e health.Entry) {
	m.marked(severityOf(e.Health), e.Name+": "+e.Health.Summary)
	if e.Health.Detail != "" {
		m.item(1, e.Health.Detail)
	}
	var verbs []string
	if words := strings.Fields(e.Health.Command); len(words) > 1 {
		verbs = append(verbs, strings.Replace(words[1], "approve", "tools", 1)) // one click must not accept what nobody has read
	}
	if e.State.Serves() && e.Connection != state.NeedsReauth {
		verbs = append(verbs, "restart")
	}
	if e.State.Serves() {
		verbs = append(verbs, "disable")
	}
	verbs = append(verbs, "tools", "logs")
	for i, verb := range verbs {
		label := menuLabels[verb]
		if label == "" || slices.Index(verbs, verb) != i || !shellSafe.MatchString(e.Name) {
			continue
		}
		if i == 0 && e.Health.Command != "" {
			label = "→ " + label // the verdict's own action
		}
		m.action(label, verb, e.Name)
	}
}

var menuLabels = map[string]string{
	"enable": "Enable", "disable": "Disable", "restart": "Restart", "login": "Sign in",
	"status": "Show what to correct", "tools": "Review tools", "logs": "View logs",
}

func (m menu) action(label, verb, name string) {
	program := m.command[0]
	if !shellSafe.MatchString(program) {
		program = `"` + program + `"`
	}
	settings := []string{"bash=" + program}
	for i, arg := range slices.Concat([]string{verb, name}, m.command[1:]) {
		settings = append(settings, fmt.Sprintf("param%d=%s", i+1, arg))
	}
	prints := verb == "status" || verb == "tools" || verb == "logs"
	m.item(1, label, append(settings, fmt.Sprint("terminal=", prints), "refresh=true")...)
}
