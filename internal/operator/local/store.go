package local

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/memstore"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/statestore"
)

// store is where the gateway keeps its state.
type store struct {
	url, description string
	// embedded is nil for a Redis.
	embedded *memstore.Server
	// key returns a secret key that lasts as long as the store's data.
	key func() (secret.Keyring, error)
}

// chooseStore keeps a configured Redis, even if it is down. Otherwise it prefers the state that has been saved for the
// config, so that a Redis which happens to run today does not hide it, then the usual Redis, and then a new embedded store.
func chooseStore(ctx context.Context, o Options) (store, error) {
	if url := o.Settings.RedisURL; url != "" {
		return store{url: url, description: "Redis at " + statestore.Describe(url), key: userKey}, nil
	}
	if o.Ephemeral {
		return ephemeralStore()
	}
	if hasSavedState(o.Settings) {
		return savedStore(o)
	}
	unusable := probe(ctx, o.UsualRedis, o.Settings)
	if unusable == nil {
		return store{url: o.UsualRedis, description: "Redis at " + o.UsualRedis + ", which was found running", key: userKey}, nil
	}
	s, err := newEmbeddedStore(o)
	if !errors.Is(unusable, errNotRunning) {
		s.description += fmt.Sprintf("\n            (the local Redis cannot be used: %v)", unusable)
	}
	return s, err
}

func newEmbeddedStore(o Options) (store, error) {
	if o.Settings.Config == "" {
		return ephemeralStore() // the demo starts afresh each time
	}
	return savedStore(o)
}

func ephemeralStore() (store, error) {
	server, err := memstore.Start()
	if err != nil {
		return store{}, err
	}
	key := func() (secret.Keyring, error) { return secret.Parse(secret.NewKey()) }
	return store{url: server.URL(), description: "embedded; it keeps nothing when this process ends", embedded: server, key: key}, nil
}

func savedStore(o Options) (store, error) {
	const advice = "set BREAKWATER_STATE_DIR to another directory, or run with --ephemeral"
	path, err := statePath(o.Settings)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return store{}, fmt.Errorf("find a place for the saved state: %w; %s", err, advice)
	}
	server, err := memstore.Open(path, o.Log)
	if errors.Is(err, memstore.ErrInUse) {
		return store{}, fmt.Errorf("%w; stop the other gateway for %s, %s", err, o.Settings.Config, advice)
	}
	if err != nil {
		return store{}, fmt.Errorf("%w; %s", err, advice)
	}
	key := func() (secret.Keyring, error) { return keyIn(filepath.Dir(path)) }
	return store{url: server.URL(), description: "embedded, and saved in " + path, embedded: server, key: key}, nil
}

// configure points the settings at the store, and gives them a secret key if they have none.
func (s store) configure(settings *config.Settings) (err error) {
	settings.RedisURL = s.url
	if s.embedded != nil {
		settings.RedisMode = "standalone"
	}
	if settings.SecretKey.Empty() {
		settings.SecretKey, err = s.key()
	}
	return err
}

func (s store) close() error {
	if s.embedded == nil {
		return nil
	}
	return s.embedded.Close()
}

var errNotRunning = errors.New("no Redis is running")

func probe(ctx context.Context, url string, settings config.Settings) error {
	if url == "" {
		return errNotRunning
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	found, err := statestore.Open(ctx, statestore.Options{URL: url, Mode: settings.RedisMode, Prefix: settings.KeyPrefix, Log: slog.New(slog.DiscardHandler)})
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return errNotRunning
	}
	if err != nil {
		return err
	}
	return found.Close()
}
