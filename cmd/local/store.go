package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	"example.com/breakwater/internal/config"
	"example.com/breakwater/internal/fleet/memstore"
	"example.com/breakwater/statestore"
)

// usualRedis is where a developer's Redis listens. It is a variable so that
// tests can link in the address of their own.
var usualRedis = "redis://127.0.0.1:6379"

type store struct {
	url, mode   string
	description string
	embedded    bool
	close       func()
}

// chooseStore returns the configured Redis, even if it is down. If none is configured,
// it returns the Redis at usualRedis if that works, and otherwise an embedded store.
func chooseStore(ctx context.Context, settings config.Settings) (store, error) {
	if url := settings.RedisURL; url != "" {
		return store{url, settings.RedisMode, "Redis at " + statestore.Describe(url), false, func() {}}, nil
	}
	unusable := probe(ctx, usualRedis, settings)
	if unusable == nil {
		return store{usualRedis, settings.RedisMode, "Redis at " + usualRedis + ", which was found running", false, func() {}}, nil
	}
	embedded, err := memstore.Start()
	if err != nil {
		return store{}, err
	}
	description := "embedded; it keeps nothing when this process ends (set BREAKWATER_REDIS_URL for one that does)"
	if !errors.Is(unusable, syscall.ECONNREFUSED) {
		description += fmt.Sprintf("\n            (the local Redis cannot be used: %v)", unusable)
	}
	return store{embedded.URL(), "standalone", description, true, embedded.Close}, nil
}

func probe(ctx context.Context, url string, settings config.Settings) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	found, err := statestore.Open(ctx, statestore.Options{
		URL: url, Mode: settings.RedisMode, Prefix: settings.KeyPrefix, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	return found.Close()
}
