package firewall

import (
	"errors"
	"io/fs"
	"os"
	"reflect"

	"postern/internal/durable"
)

// record is a directory that holds one profile.
type record string

// lastLoaded is made by postern-vps.service. The node's own state directory
// would not do: only the config says where that is, and its owner may not be root.
const lastLoaded record = "/var/lib/postern-vps"

const (
	recordFile    = "profile.json"
	recordVersion = 1
)

type storedProfile struct {
	Version int     `json:"version"`
	Profile profile `json:"profile"`
}

func (r record) use(act func(*durable.Dir) error) error {
	dir, err := durable.OpenState(durable.OS{}, string(r))
	if err != nil {
		return err
	}
	defer dir.Close()
	return act(dir)
}

// read returns the stored profile. With an error, the profile is empty.
func (r record) read() (profile, error) {
	if _, err := os.Stat(string(r)); err != nil { // use would try to make it
		return profile{}, err
	}
	var stored storedProfile
	err := r.use(func(dir *durable.Dir) error { return dir.ReadJSON(recordFile, recordVersion, &stored) })
	if err != nil {
		return profile{}, err
	}
	return stored.Profile, nil
}

// write does nothing if the same profile is stored, so that a full disk does not fail a boot or a reload.
func (r record) write(p profile) error {
	if old, err := r.read(); err == nil && reflect.DeepEqual(old, p) {
		return nil
	}
	return r.use(func(dir *durable.Dir) error { return dir.WriteJSON(recordFile, storedProfile{recordVersion, p}) })
}

func (r record) remove() error {
	if _, err := r.read(); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return r.use(func(dir *durable.Dir) error { return errors.Join(dir.Remove(recordFile), dir.Sync()) })
}
