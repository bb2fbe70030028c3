package apply

import "postern/internal/seal"

// reseal moves the cache from the node's former sealing key to its new one, so
// that a rotation costs no target its last good values.
func (s *store) reseal() error {
	id := s.Identity
	if id.FormerSealing == nil || id.Sealing == nil {
		return nil
	}
	for name, r := range s.records {
		if r.Values == nil {
			continue
		}
		opened, err := id.FormerSealing.OpenPush(r.Values.Push)
		if err != nil {
			continue // an earlier start has done this one
		}
		push, resealed := *r.Values.Push, *r
		err = seal.Push(&push, id.Sealing.Recipient(), opened)
		if opened.Clear(); err != nil {
			return err
		}
		resealed.Values = &values{&push, r.Values.Selectors}
		s.setRecord(name, &resealed)
	}
	if err := s.saveIfBehind(); err != nil {
		return err
	}
	return id.ForgetFormerSealing()
}
