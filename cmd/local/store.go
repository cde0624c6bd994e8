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

// chooseStore keeps the configured Redis, even if it is down. If none is configured, it points the
// settings at usualRedis if that works, and otherwise at an embedded store, which the caller must close.
func chooseStore(ctx context.Context, settings *config.Settings) (description string, embedded *memstore.Server, err error) {
	if settings.RedisURL != "" {
		return "Redis at " + statestore.Describe(settings.RedisURL), nil, nil
	}
	settings.RedisURL = usualRedis
	unusable := probe(ctx, *settings)
	if unusable == nil {
		return "Redis at " + usualRedis + ", which was found running", nil, nil
	}
	embedded, err = memstore.Start()
	if err != nil {
		return "", nil, err
	}
	settings.RedisURL, settings.RedisMode = embedded.URL(), "standalone"
	description = "embedded; it keeps nothing when this process ends (set BREAKWATER_REDIS_URL for one that does)"
	if !errors.Is(unusable, syscall.ECONNREFUSED) {
		description += fmt.Sprintf("\n            (the local Redis cannot be used: %v)", unusable)
	}
	return description, embedded, nil
}

func probe(ctx context.Context, settings config.Settings) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	found, err := statestore.Open(ctx, statestore.Options{
		URL: settings.RedisURL, Mode: settings.RedisMode, Prefix: settings.KeyPrefix, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	return found.Close()
}
