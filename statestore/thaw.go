package statestore

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// suspectWait is how long connections from before a freeze may take to answer before they are replaced.
const suspectWait = 300 * time.Millisecond

// Thaw tells the store that the process is frozen between requests, and has just been frozen for the given time.
func (s *Store) Thaw(frozenFor time.Duration) {
	s.freezes.Store(true)
	if frozenFor > time.Second {
		s.suspect.Store(true)
	}
}

// roundTrip sends commands that are safe to send twice. Connections may have died
// silently during a freeze. Most have not, so the old connections are tried first.
func (s *Store) roundTrip(ctx context.Context, send func(context.Context, redis.UniversalClient) []*redis.Cmd) []*redis.Cmd {
	if s.suspect.Swap(false) {
		brief, cancel := context.WithTimeout(ctx, suspectWait)
		defer cancel()
		if cmds := send(brief, *s.client.Load()); noAnswer(cmds) == nil {
			return cmds
		}
		if fresh, err := s.connect(); err == nil {
			_ = (*s.client.Swap(&fresh)).Close() // its connections are dead
		}
	}
	return send(ctx, *s.client.Load())
}
