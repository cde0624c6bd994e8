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
// for no upstreams. The cloud package reads a source that is on AWS.
type Source string

// Load reads the config, with ${VAR} taken from the process's environment.
func (s Source) Load() (Config, error) {
	if s == "" {
		return Config{}, nil
	}
	if s.inline() {
		return s.Parse([]byte(s))
	}
	return loadFile(fileOrigin(string(s)))
}

// LoadPortable reads a file with its Definitions.
func LoadPortable(path string) (Config, error) {
	origin := fileOrigin(path)
	origin.Portable = true
	return loadFile(origin)
}

// LoadForLambda reads a file as a function will read its text: with no other file, and no variable but its region.
func LoadForLambda(path string) (Config, error) {
	onlyRegion := func(name string) (string, bool) {
		if name == "AWS_REGION" {
			return "us-east-1", true
		}
		return "", false
	}
	noFiles := errors.New("a function does not have this machine's files; write the PEM text itself")
	return loadFile(Origin{Name: path, Dir: ".", Getenv: onlyRegion, notInDir: true, noFiles: noFiles})
}

// fileOrigin returns the origin of a file that is used on this machine.
func fileOrigin(path string) Origin {
	return Origin{Name: path, Dir: filepath.Dir(path), Getenv: os.LookupEnv}
}

func loadFile(origin Origin) (Config, error) {
	data, err := readFile(origin.Name)
	if err != nil {
		return Config{}, fmt.Errorf("read config file %s: %w", origin.Name, err)
	}
	return Parse(data, origin)
}

// Parse reads the source's document if it is not a file: an inline one, or one fetched from AWS.
func (s Source) Parse(data []byte) (Config, error) {
	if len(data) > MaxSize {
		return Config{}, fmt.Errorf("%s: %w", s, errTooLarge)
	}
	return Parse(data, Origin{Name: s.String(), Dir: ".", Getenv: os.LookupEnv, notInDir: true})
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

// readFile leaves the path out of its errors, so that the caller can decide how to name the file.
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
