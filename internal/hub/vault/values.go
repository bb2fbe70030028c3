package vault

import (
	"fmt"

	"postern/internal/api"
	"postern/internal/hub/store"
	"postern/internal/secret"
	"postern/internal/wire"
)

// binding keeps a ciphertext from being moved to another name or version.
func binding(v Version) []byte {
	return wire.Frame([]byte(v.Name), wire.Integer(v.Number), v.ID[:])
}

// Read decrypts a version. The caller has audited it, and clears it.
func (k *Keys) Read(tx store.Tx, v Version) (secret.Value, error) {
	if v.Removed {
		return secret.Value{}, api.CodeNotFound.Errorf("version %d of %s is its removal, and has no value", v.Number, v.Name)
	}
	var ciphertext []byte
	if stored := tx.In(store.Versions).Bucket(versionKey(v.Name, v.Number)); stored != nil {
		ciphertext = stored.Get(valueField)
	}
	value, err := k.values.decrypt(ciphertext, binding(v))
	if err != nil {
		return value, store.Damaged(store.Versions, fmt.Errorf("version %d of %s does not decrypt", v.Number, v.Name))
	}
	return value, nil
}

// ReadAll decrypts versions. The caller clears the result, even after an error.
func (k *Keys) ReadAll(tx store.Tx, versions []Version) (values secret.Set, err error) {
	values = make(secret.Set, len(versions))
	for _, v := range versions {
		if values[v.Name], err = k.Read(tx, v); err != nil {
			break
		}
	}
	return values, err
}

// ReadWhole decrypts all that a version has, which for a removal is nothing. The caller clears both.
func (k *Keys) ReadWhole(tx store.Tx, v Version) (value, template secret.Value, err error) {
	if v.Removed {
		return value, template, nil
	}
	if value, err = k.Read(tx, v); err == nil {
		template, err = k.Template(tx, v)
	}
	return value, template, err
}

// DenierOf returns who has denied a version of name that has this value, if anyone has.
func (k *Keys) DenierOf(tx store.Tx, name string, value secret.Value) string {
	for number, fate := range fatesOf(tx, name) {
		if fate.DeniedBy == "" {
			continue
		}
		v, _ := Find(tx, name, number) // one that is gone does not decrypt
		denied, err := k.Read(tx, v)
		equal := err == nil && denied.Equal(value)
		if denied.Clear(); equal {
			return fate.DeniedBy
		}
	}
	return ""
}
