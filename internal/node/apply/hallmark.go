package apply

import (
	"encoding/binary"
	"time"

	"postern/internal/durable"
	"postern/internal/secret"
	"postern/internal/wire"
)

// A target without a cache stores nothing that follows from its content, so a
// later process cannot know its file by a digest. It knows it by a hallmark: a
// modification time whose digits below the millisecond are a keyed hash of those
// above. Any write replaces it. Where a file system drops those digits, the file
// counts as foreign, and is copied aside to no harm.

func (s *store) hallmark(at time.Time) time.Time {
	millis := wire.MillisOf(at)
	digest := s.digest(secret.New(wire.Frame([]byte("postern-hallmark-v1"), wire.Integer(millis))), false)
	return millis.Time().Add(time.Duration(binary.BigEndian.Uint64(digest[:]) % uint64(time.Millisecond)))
}

func (s *store) isHallmarked(dir *durable.Dir, name string) bool {
	stat, err := dir.Stat(name)
	modified := time.Unix(stat.Mtim.Unix())
	return err == nil && modified.Equal(s.hallmark(modified))
}
