//go:build conformance

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"example.com/breakwater/internal/testing/mcptest"
	"example.com/breakwater/internal/testing/nettest"
	"example.com/breakwater/internal/testing/redistest"
	"example.com/breakwater/internal/testing/testkit"
)

// guide is a reader who takes the code blocks of a page in turn, in one directory.
type guide struct {
	t      *testing.T
	dir    string
	env    []string
	blocks []string
}

var codeBlock = regexp.MustCompile("(?s)```\\w+\n(.*?)```")

// openGuide reads a page. The pairs in own turn its examples into the reader's own addresses and secrets.
func openGuide(t *testing.T, page string, own ...string) *guide {
	t.Helper()
	g := &guide{t: t, dir: t.TempDir()}
	g.env = []string{"HOME=" + g.dir, "BROWSER=true", "PATH=" + filepath.Dir(breakwater.path(t)) + ":" + os.Getenv("PATH")}
	for _, block := range codeBlock.FindAllStringSubmatch(strings.NewReplacer(own...).Replace(readFile(t, "../docs/"+page)), -1) {
		g.blocks = append(g.blocks, block[1])
	}
	t.Cleanup(func() { require.True(t, t.Failed() || len(g.blocks) == 0, "the test has left out %q", g.blocks) })
	return g
}

func (g *guide) next() (block string) {
	require.NotEmpty(g.t, g.blocks)
	block, g.blocks = g.blocks[0], g.blocks[1:]
	return block
}

// save writes the next block to a file.
func (g *guide) save(name string) (path string) {
	path = filepath.Join(g.dir, name)
	require.NoError(g.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(g.t, os.WriteFile(path, []byte(g.next()), 0o600))
	return path
}

// start is for a block of one command that keeps running.
func (g *guide) start() *testkit.Process { return g.shell("exec " + g.next()) }

// run runs the next block to its end, and returns its output.
func (g *guide) run() (output string) {
	shell := g.shell(g.next())
	require.Zero(g.t, shell.Wait())
	return shell.Output.String()
}

func (g *guide) shell(script string) *testkit.Process {
	return testkit.Start(g.t, g.env, "bash", "-ec", "cd \"$HOME\"\n"+script)
}

func TestConformanceOfTheLaptopGuide(t *testing.T) {
	address := nettest.Reserve(t)
	memory, err := filepath.Abs("testdata/node/node_modules/.bin/mcp-server-memory")
	require.NoError(t, err)
	g := openGuide(t, "guide-laptop.md", "127.0.0.1:8080", address, `"npx", "args": ["-y", "@modelcontextprotocol/server-memory"]`, `"`+memory+`"`)
	// The test has a Redis of its own, so that it leaves one on the usual port alone.
	g.env = append(g.env, "BREAKWATER_ADDR="+address, "BREAKWATER_URL=http://"+address, "BREAKWATER_REDIS_URL="+redistest.Start(t).URL)
	g.save(".cursor/mcp.json")
	require.Contains(t, g.run(), "memory")
	g.start()
	nettest.Await(t, address)
	testkit.Until(t, "the upstream is listed", func() bool { return get(t, "http://"+address+"/health").Get("status").Str == "healthy" })
	require.Regexp(t, `(?s)Connected.*read_graph.*entities`, g.run())
	mcptest.NewClient(t, gjson.Get(g.next(), "mcpServers.breakwater.url").Str).Open(mcptest.Legacy).Call("memory__read_graph").Result()
}

func TestConformanceOfTheTeamGuide(t *testing.T) {
	c := newCompany(t)
	tracker := node(t, "issuer.js", c.base+"/oauth/callback", "with-metadata").Await(listeningLine)
	g := openGuide(t, "guide-team.md", "127.0.0.1:8080", c.address, "https://login.example.com", c.provider,
		"the-client-secret", "secret-at-the-provider", "https://tracker.example.com/mcp", tracker)
	g.run()
	config := g.save("config/mcp.yaml")
	require.Contains(t, g.run(), "tracker")

	variables := strings.Fields(strings.ReplaceAll(readFile(t, filepath.Join(g.dir, ".env")), "'", ""))
	g.env = append(append(g.env, variables...), "BREAKWATER_URL="+c.base)
	require.Equal(t, "docker compose up --detach --build\n", g.next())
	compose(t, c.address, config, variables...)

	login := g.start()
	c.visit("ada", login.Await(`(http://\S+)\n`))
	require.Zero(t, login.Wait())
	require.Contains(t, g.run(), "Connected")

	eli := c.mcp(c.signIn("eli", c.register()).AccessToken).At(c.base + "/mcp")
	tool := eli.Request("tools/list", "{}").Result().Get(`tools.#(name%"tracker__*").name`).Str
	refusal := eli.Call(tool)
	refusal.Failed("needs_sign_in", "no")
	c.visit("eli", refusal.Get("error.data.url").Str, workAccount, "Connect")
	eli.Call(tool).Result()
	last, lists := g.next(), regexp.MustCompile(`(?s)eli@example.com +1 +tracker.*✓[^\n]*eli@example.com`)
	require.Eventually(t, func() bool { // the other instance's calls are recorded some seconds later
		shell := g.shell(last)
		return shell.Wait() == 0 && lists.MatchString(shell.Output.String())
	}, testkit.WaitLimit, time.Second)
}
