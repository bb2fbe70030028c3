// Package backup is the backup file: a tar of the hub's state and config,
// encrypted with age. Its one recipient stanza, of type "postern", holds the
// file key under the master key, and that under the passphrase and the recovery key.
package backup

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"filippo.io/age"

	"postern/internal/hub/store"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/secret"
)

const (
	ageIntro      = "age-encryption.org/"
	stanzaType    = "postern"
	formatVersion = "1"
	// ConfigFile is the config's name in a backup.
	ConfigFile = "hub.toml"
)

// Wrapper encrypts a file key, as vault.WrapForBackup does.
type Wrapper func(fileKey []byte) ([]byte, error)

// Wrap makes a Wrapper an age.Recipient.
func (wrap Wrapper) Wrap(fileKey []byte) ([]*age.Stanza, error) {
	body, err := wrap(fileKey)
	return []*age.Stanza{{Type: stanzaType, Args: []string{formatVersion}, Body: body}}, err
}

type phraseIdentity struct{ secret.Value }

func (phrase phraseIdentity) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	if len(stanzas) != 1 || stanzas[0].Type != stanzaType {
		return nil, errors.New("it is an age file, but not a backup of a hub")
	}
	if !slices.Equal(stanzas[0].Args, []string{formatVersion}) {
		return nil, errors.New("a newer version made this backup: upgrade this program")
	}
	fileKey, err := vault.UnwrapBackup(stanzas[0].Body, phrase.Value)
	if errors.Is(err, vault.ErrWrongPassphrase) { // a damaged salt or wrapping looks the same
		err = fmt.Errorf("%w, or the file is damaged", err)
	}
	return fileKey, err
}

// Write writes the archive of some small files and the database, into what age.Encrypt returned.
func Write(encrypted io.WriteCloser, files map[string][]byte, database *os.File) error {
	info, err := database.Stat()
	if err != nil {
		return err
	}
	archive := tar.NewWriter(encrypted)
	begin := func(name string, size int64) error {
		return archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Now()})
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := begin(name, int64(len(files[name]))); err != nil {
			return err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return err
		}
	}
	if err := begin(store.File, info.Size()); err != nil {
		return err
	}
	if _, err := io.Copy(archive, database); err != nil {
		return err
	}
	return errors.Join(archive.Close(), encrypted.Close())
}

// Read visits each file of a backup. Only if it returns nil was the backup whole.
func Read(backup io.Reader, phrase secret.Value, visit func(name string, content io.Reader) error) error {
	// age would quote the start of another file, which may be the passphrase's.
	buffered := bufio.NewReader(backup)
	if start, err := buffered.Peek(len(ageIntro)); err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if string(start) != ageIntro {
		return errors.New("that is not a file that `postern backup` wrote")
	}
	plain, err := age.Decrypt(buffered, phraseIdentity{phrase})
	if err != nil {
		return fmt.Errorf("open the backup: %w", err)
	}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, plain) // age notices a cut only at the end
			return err
		}
		if err == nil && !IsConfig(header.Name) {
			err = names.CheckShort(header.Name)
		}
		if err == nil {
			err = visit(header.Name, archive)
		}
		if err != nil {
			return fmt.Errorf("read the backup: %w", err)
		}
	}
}
