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

// script returns lua/name.lua, behind the prelude and what its directory has in common.
func script(name string) *redis.Script {
	var source []byte
	common := path.Join(path.Dir(name), "common")
	for _, part := range []string{"prelude", common, name} {
		text, err := sources.ReadFile("lua/" + part + ".lua")
		if err != nil && (part != common || !errors.Is(err, fs.ErrNotExist)) {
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
	// done receives the outcome, if anyone cares.
	done func(fields, error)
}

func (s step) arguments() []any {
	args := make([]any, len(s.args))
	for i, arg := range s.args {
		args[i] = arg
	}
	return args
}

// fields is what a script returns. A field that is absent reads as zero.
type fields map[string]string

func fieldsOf(cmd *redis.Cmd) (fields, error) {
	list, err := cmd.StringSlice()
	if err != nil {
		return nil, err
	}
	f := make(fields, len(list)/2)
	for i := 1; i < len(list); i += 2 {
		f[list[i-1]] = list[i]
	}
	return f, nil
}

func (f fields) int(name string) int64 {
	n, _ := strconv.ParseInt(f[name], 10, 64)
	return n
}

func (f fields) time(name string) time.Time {
	if us := f.int(name); us != 0 {
		return time.UnixMicro(us)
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
