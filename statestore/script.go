package statestore

import (
	"embed"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var sources embed.FS

// scriptName is the path of a script below lua/, without ".lua".
type scriptName string

var scripts = loadScripts()

// loadScripts puts the prelude before each script, and its directory's common.lua if there is one.
// That waits until the script is first used, since doing it for all would add milliseconds to a cold start.
func loadScripts() map[scriptName]func() *redis.Script {
	read := func(file string) string {
		text, _ := sources.ReadFile(file) // only a common.lua can be absent
		return string(text)
	}
	all := map[scriptName]func() *redis.Script{}
	files, _ := fs.Glob(sources, "lua/*/*.lua") // the pattern is valid
	for _, file := range files {
		name := strings.TrimSuffix(strings.TrimPrefix(file, "lua/"), ".lua")
		all[scriptName(name)] = sync.OnceValue(func() *redis.Script {
			return redis.NewScript(read("lua/prelude.lua") + read(path.Dir(file)+"/common.lua") + read(file))
		})
	}
	return all
}

// step is one run of a script, or one plain command.
type step struct {
	// script is "" if args is a plain command.
	script scriptName
	keys   []string
	args   []string
	// done receives the outcome. It may be nil.
	done func(reply, error)
}

// reply is what a script returns: names and values.
type reply []string

// fields is one record of a reply. A field that is absent reads as zero.
type fields map[string]string

func (r reply) fields() fields {
	f := make(fields, len(r)/2)
	for i := 1; i < len(r); i += 2 {
		f[r[i-1]] = r[i]
	}
	return f
}

// records splits a reply at each empty name.
func (r reply) records() (records []fields) {
	for start, end := 0, 2; end <= len(r); end += 2 {
		if end == len(r) || r[end] == "" {
			records, start = append(records, r[start+2:end].fields()), end
		}
	}
	return records
}

func fieldsOf(cmd *redis.Cmd) (fields, error) {
	r, err := replyOf(cmd)
	return r.fields(), err
}

func (f fields) int(name string) int64 {
	n, _ := strconv.ParseInt(f[name], 10, 64)
	return n
}

// time also reads a score, which some servers spell with an exponent.
func (f fields) time(name string) time.Time {
	if us, _ := strconv.ParseFloat(f[name], 64); us != 0 {
		return time.UnixMicro(int64(us))
	}
	return time.Time{}
}

func micros(t time.Time) string {
	if t.IsZero() {
		return "0"
	}
	return decimal(t.UnixMicro())
}

// millis rounds up, since a lifetime of zero is no limit.
func millis(d time.Duration) string {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return decimal(ms)
}

func decimal[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }
