package wire

import (
	"errors"
	"time"

	"postern/internal/names"
)

const (
	// MaxUpload is the most bytes in the files of one upload.
	MaxUpload = MaxValue + 128<<10
	// UploadLife is how long a node offers an upload.
	UploadLife = 2 * time.Minute
)

// Source is a target that is read, and never written.
type Source struct {
	Target string `json:"target"`
	// Name is where it belongs in the vault, if the hub allows.
	Name string `json:"name"`
	// Stamp changes with the file's inode, size and time. It is empty while there is no file.
	Stamp string `json:"stamp,omitempty"`
}

// Pull asks for an Upload of these sources, under this id.
type Pull struct {
	ID      string   `json:"id"`
	Targets []string `json:"targets"`
}

// Upload is the files for one revision, each sealed to the hub, or the error that prevented that.
type Upload struct {
	ID     string         `json:"id"`
	Expiry Millis         `json:"expiry"`
	Files  []UploadedFile `json:"files,omitempty"`
	Error  string         `json:"error,omitempty"`
}

// UploadedFile is one source's content.
type UploadedFile struct {
	Source
	// Changed is when the file got this content, by the node's clock. A node of the first release leaves it out.
	Changed  Millis `json:"changed,omitempty"`
	Envelope []byte `json:"envelope"`
}

// Receipt says how an Upload ended.
type Receipt struct {
	ID       string `json:"id"`
	Revision uint64 `json:"revision,omitempty"`
	Error    string `json:"error,omitempty"`
}

func (s *Source) check() error {
	s.Stamp = Printable(s.Stamp)
	return errors.Join(names.CheckShort(s.Target), names.CheckSecret(s.Name))
}

func checkSources(sources []Source, upload *Upload) (err error) {
	if len(sources) > MaxTargets || upload != nil && (len(upload.Files) > MaxTargets || upload.ID == "") {
		return errors.New("too many sources, or an upload with no id")
	}
	for i := range sources {
		err = errors.Join(err, sources[i].check())
	}
	if upload != nil {
		upload.ID, upload.Error = Printable(upload.ID), printableReason(upload.Error)
		for i := range upload.Files {
			err = errors.Join(err, upload.Files[i].check())
		}
	}
	return err
}
