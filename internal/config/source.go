package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// MaxSize is the largest config document.
const MaxSize = 8 << 20

// Source is the value of BREAKWATER_CONFIG: a path, the document itself, or ""
// for no upstreams. The cloud package reads one that is on AWS.
type Source string

// Load reads the config, with ${VAR} taken from the process's environment.
func (s Source) Load() (Config, error) {
	if s == "" {
		return Config{}, nil
	}
	if s.inline() {
		return s.Parse([]byte(s))
	}
	return loadFile(string(s), false)
}

// LoadPortable reads a file with its Definitions.
func LoadPortable(path string) (Config, error) { return loadFile(path, true) }

func loadFile(path string, portable bool) (Config, error) {
	data, err := readFile(path)
	if err != nil {
		return Config{}, fmt.Errorf("read config file %s: %w", path, err)
	}
	return Parse(data, Origin{Name: path, Dir: filepath.Dir(path), Getenv: os.LookupEnv, Portable: portable})
}

// Parse reads a document that is not in a file, and that the source stands for.
func (s Source) Parse(data []byte) (Config, error) {
	if len(data) > MaxSize {
		return Config{}, fmt.Errorf("%s: %w", s, errTooLarge)
	}
	return Parse(data, Origin{Name: s.String(), Dir: ".", Getenv: os.LookupEnv})
}

var errTooLarge = errors.New("it is larger than 8 MiB")

// String names the source without showing a document, which may hold secrets.
func (s Source) String() string {
	if s.inline() {
		return "BREAKWATER_CONFIG"
	}
	return string(s)
}

func (s Source) inline() bool {
	return strings.ContainsAny(string(s), "{\n") || strings.Contains(string(s), ": ")
}

// readFile returns errors without the path, for the caller to word.
func readFile(path string) (data []byte, err error) {
	defer func() {
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = failed.Err
		}
	}()
	file, err := os.Open(path) //nolint:gosec // the operator names the file
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err = io.ReadAll(io.LimitReader(file, MaxSize+1))
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	return data, err
}
