package apply

import "postern/internal/seal"

// reseal makes the cache fit the node's sealing key. After a rotation it is
// sealed anew, so that no target loses its last good values. What no key opens
// is set aside for this run, so that the hub sends it again.
func (s *store) reseal() error {
	id := s.Identity
	if id.Sealing == nil {
		return nil
	}
	for name, r := range s.records {
		if r.Values == nil {
			continue
		}
		opened, err := id.Sealing.OpenPush(r.Values.Push)
		if opened.Clear(); err == nil {
			continue
		}
		if id.FormerSealing != nil {
			opened, err = id.FormerSealing.OpenPush(r.Values.Push)
		}
		push, resealed := *r.Values.Push, *r
		if err != nil {
			resealed.Values, s.records[name] = nil, &resealed
			continue
		}
		err = seal.Push(&push, id.Sealing.Recipient(), opened)
		if opened.Clear(); err != nil {
			return err
		}
		resealed.Values = &values{&push, r.Values.Selectors}
		s.setRecord(name, &resealed)
	}
	if id.FormerSealing == nil {
		return nil
	}
	if err := s.saveIfBehind(); err != nil {
		return err
	}
	return id.ForgetFormerSealing()
}
