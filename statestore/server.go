package statestore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
)

// EvictionAdvice says what to change if a full Redis would evict keys that have no lifetime. It is "" otherwise, and if Redis does not tell.
func (s *Store) EvictionAdvice(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	info := redis.NewInfoCmd(ctx, "info", "memory")
	_ = (*s.client.Load()).Process(ctx, info) // an ACL or a hosted Redis may refuse it
	policy := info.Item("Memory", "maxmemory_policy")
	if !strings.HasPrefix(policy, "allkeys") || info.Item("Memory", "maxmemory") == "0" {
		return ""
	}
	return fmt.Sprintf("Redis has maxmemory-policy %s, so when it is full it may drop sign-ins, added upstreams and quarantines; set noeviction or volatile-lru", policy)
}

// IsRefusal reports whether Redis is there, and has turned the gateway away for a reason that waiting does not mend.
func IsRefusal(err error) bool {
	return redis.IsAuthError(err) || redis.IsPermissionError(err) || errors.Is(err, errUnknownFormat)
}
