package admin

import "example.com/breakwater/internal/upstream/registry"

// Backups and pending logins hold secrets outside an upstream's own state, so a change of its
// readers (see config.Connection.Readers) cannot drop them. Each is kept with a proof of the
// readers that it was made for. An upstream needs none unless the admin API has chosen its readers.

func (s *Service) needsProof(u *registry.Upstream) bool {
	return u.Added != nil && !s.Registry.File().HasDefaultReaders(u.Connection)
}

// proveReaders returns a proof that ties item to the upstream's current readers, or "" if none is needed.
func (s *Service) proveReaders(u *registry.Upstream, item string) (string, error) {
	if item == "" || !s.needsProof(u) {
		return "", nil
	}
	return s.Registry.Keys.Seal("", "readers:"+u.Readers()+item)
}

// sameReaders reports whether the upstream still has the readers for which proveReaders returned proof.
func (s *Service) sameReaders(u *registry.Upstream, item, proof string) bool {
	if proof == "" {
		return !s.needsProof(u)
	}
	_, err := s.Registry.Keys.Open(proof, "readers:"+u.Readers()+item)
	return err == nil
}
