package grant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/breakwater/internal/caller"
	"example.com/breakwater/internal/fleet/callerdata"
	"example.com/breakwater/internal/fleet/lease"
	"example.com/breakwater/internal/fleet/secret"
	"example.com/breakwater/internal/fleet/session"
	"example.com/breakwater/internal/operator/audit"
)

// record is a grant as it is stored.
type record struct {
	Grant
	Person caller.Person `json:"person"`
	// ProviderToken is the provider's refresh token. Without one, the grant ends trustFor after Checked.
	ProviderToken string `json:"provider_token,omitempty"`
	// Serial is the number of the current refresh token. It is 0 until the code has been redeemed.
	Serial int `json:"serial"`
	// Rotations are the times at which the latest refresh tokens were replaced, oldest first.
	Rotations []time.Time `json:"rotations,omitempty"`

	// stored is the sealed text that the record was read from, and "" for a new one.
	stored string
}

// ends returns when the grant will end if it is not used again.
func (r record) ends() time.Time {
	switch {
	case r.Serial == 0:
		return r.Began.Add(codeLifetime)
	case r.ProviderToken == "":
		return r.Checked.Add(trustFor)
	default:
		return r.Checked.Add(callerdata.GrantLifetime)
	}
}

func (r record) ref() callerdata.Ref { return refOf(r.Person.Name, r.ID) }

func refOf(person session.Caller, id string) callerdata.Ref {
	return callerdata.Ref{Caller: person, Kind: callerdata.Grants, Name: id}
}

func labelOf(ref callerdata.Ref) string { return "grant:" + ref.Name + "\x00" + string(ref.Caller) }

func (r record) auditEntry(action audit.Action, detail string) audit.Entry {
	return audit.Entry{Actor: string(r.Person.Name), Email: r.Person.Email, Action: action, Target: r.Person.Shown(), Detail: fmt.Sprintf("%.100q: %s", r.Client.Name, detail)}
}

// recordStore reads and writes the sealed records.
type recordStore struct {
	data callerdata.Store
	keys secret.Keyring
	now  func() time.Time
}

func (s recordStore) read(ctx context.Context, ref callerdata.Ref) (record, error) {
	stored, _, err := s.data.Claim(ctx, ref, "", time.Time{}, time.Time{})
	if err != nil {
		return record{}, err
	}
	return s.open(ref, stored)
}

// open returns ErrEnded if there is no record, or no key opens it.
func (s recordStore) open(ref callerdata.Ref, stored string) (record, error) {
	r, err := secret.OpenJSON[record](s.keys, stored, labelOf(ref))
	r.ID, r.stored = ref.Name, stored
	if err != nil {
		return r, ErrEnded
	}
	return r, nil
}

func (s recordStore) all(ctx context.Context, person session.Caller) (live, dead []record, _ error) {
	stored, err := s.data.All(ctx, callerdata.Grants, person)
	if err != nil {
		return nil, nil, err
	}
	live, dead = s.openAll(person, stored[0])
	return live, dead, nil
}

// openAll returns a person's records. The live ones are in order, the most recently used first.
func (s recordStore) openAll(person session.Caller, stored map[string]string) (live, dead []record) {
	for id, text := range stored {
		if r, err := s.open(refOf(person, id), text); err == nil && s.now().Before(r.ends()) {
			live = append(live, r)
		} else {
			dead = append(dead, r)
		}
	}
	slices.SortFunc(live, func(a, b record) int { return cmp.Or(b.Checked.Compare(a.Checked), cmp.Compare(a.ID, b.ID)) })
	return live, dead
}

// save fails with callerdata.ErrOvertaken if the record has changed since it was read. It also releases the holder's lease.
func (s recordStore) save(ctx context.Context, r record, holder string) error {
	sealed, err := secret.SealJSON(s.keys, r, labelOf(r.ref()))
	if err == nil {
		_, err = s.data.Swap(ctx, r.ref(), callerdata.Change{Seen: r.stored, Next: sealed, Holder: holder})
	}
	return err
}

// claim returns the token's record. If the token is the current one, it first waits for the lease, so that only one
// of several requests asks the provider. The others then find that their token has just been replaced.
func (s recordStore) claim(ctx context.Context, t refreshToken, l lease.Lease) (r record, release func(context.Context), err error) {
	ref, isCurrent := refOf(t.Person.Name, t.Grant), true
	waiting, cancel := context.WithTimeoutCause(ctx, leaseLength+time.Second, ErrBusy)
	defer cancel()
	granted, err := l.Acquire(waiting, func() bool { return isCurrent }, func(now, until time.Time) (bool, error) {
		stored, granted, err := s.data.Claim(ctx, ref, l.Holder, now, until)
		if err == nil {
			r, err = s.open(ref, stored)
		}
		isCurrent = t.Serial >= r.Serial
		return granted, err
	})
	return r, func(ctx context.Context) {
		if granted {
			l.Release(func(now, until time.Time) (bool, error) {
				_, _, err := s.data.Claim(ctx, ref, l.Holder, now, until)
				return false, err
			})
		}
	}, err
}

// saveRotation stores the record after a refresh with the token whose serial number is from. While
// the lease is held, the stored record can only have been removed or resealed, so a conflict is retried.
func (s recordStore) saveRotation(ctx context.Context, r record, from int, holder string) error {
	for range maxTries {
		if err := s.save(ctx, r, holder); !errors.Is(err, callerdata.ErrOvertaken) {
			return err
		}
		current, err := s.read(ctx, r.ref())
		if err != nil {
			return err
		} else if current.Serial > from {
			break
		}
		r.stored = current.stored
	}
	return ErrBusy
}
