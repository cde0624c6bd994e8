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

const maxFileSize = 8 << 20

// Source is the value of BREAKWATER_CONFIG: a path, the document itself, or "" for no upstreams.
type Source string

// Load reads the config, with ${VAR} taken from the process's environment.
func (s Source) Load() (Config, error) {
	if s == "" {
		return Config{}, nil
	}
	if s.inline() {
		return Parse([]byte(s), Origin{Name: s.String(), Dir: ".", Getenv: os.LookupEnv})
	}
	path := string(s)
	data, err := readFile(path)
	if err != nil {
		return Config{}, fmt.Errorf("read config file %s: %w", path, err)
	}
	return Parse(data, Origin{Name: path, Dir: filepath.Dir(path), Getenv: os.LookupEnv})
}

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
	data, err = io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, errors.New("the file is larger than 8 MiB")
	}
	return data, err
}
