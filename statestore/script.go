package statestore

import (
	"embed"
	"errors"
	"io/fs"
	"path"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var sources embed.FS

// script returns lua/name.lua, preceded by the prelude and by its directory's common.lua, if there is one.
func script(name string) *redis.Script {
	var source []byte
	common := path.Join(path.Dir(name), "common")
	for _, file := range []string{"prelude", common, name} {
		text, err := sources.ReadFile("lua/" + file + ".lua")
		if err != nil && (file != common || !errors.Is(err, fs.ErrNotExist)) {
			panic(err)
		}
		source = append(source, text...)
	}
	return redis.NewScript(string(source))
}

// step is one run of a script.
type step struct {
	script *redis.Script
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
	list, err := cmd.StringSlice()
	return reply(list).fields(), err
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
