package uploads

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"postern/internal/api"
	"postern/internal/hub/audit"
	"postern/internal/hub/change"
	"postern/internal/hub/config"
	"postern/internal/hub/registry"
	"postern/internal/hub/rollout"
	"postern/internal/hub/vault"
	"postern/internal/names"
	"postern/internal/seal"
	"postern/internal/wire"
)

const followRetry = time.Minute

// Take stores the upload in a beat, once, and leaves its receipt for the reply. nodeTime is the present by the
// node's clock. It reports whether the upload has left a row in the audit log.
func (u *Uploads) Take(node *registry.Node, upload *wire.Upload, nodeTime time.Time) bool {
	known := u.of(node.ID)
	if known.receipt.ID == upload.ID {
		return false
	}
	request, asked := change.Request{Act: audit.NewAct(audit.NodeActor(node.Name), "upload")}, new(pull)
	// A refusal goes to the node, so it names nothing beyond its grants.
	grants := u.Grants(node.Role)
	request.Rights = func(_ config.Verb, name string) bool { return grants.Cover(names.Selector(name)) }
	if known.asked != nil && known.asked.ID == upload.ID {
		asked, request.Act = known.asked, audit.NewAct(known.asked.actor, "pull")
		request.Rights, request.MayTakeOver = nil, func([]string) error { return nil } // only an administrator pulls
	}
	request.Act.Node, request.From = node.Name, node.ID
	var secrets []string
	for _, file := range upload.Files {
		secrets = append(secrets, cmp.Or(asked.name, file.Name))
		request.Act.Name(secrets[len(secrets)-1])
	}
	request.Write = func(c *change.Change) error {
		switch {
		case upload.Error != "":
			return errors.New("the node says: " + upload.Error)
		case len(upload.Files) == 0 || asked.name != "" && len(upload.Files) != 1:
			return errors.New("the upload does not have the files that were asked for")
		case nodeTime.After(upload.Expiry.Time()):
			return errors.New("the upload has expired")
		}
		return u.store(c, u.Registry.Node(node.ID), upload, asked.name, nodeTime)
	}
	result, err := u.Changes.Make(request)
	if errors.Is(err, vault.ErrLocked) {
		return false
	}
	request.Act.RecordRefusal(u.DB, u.Log, err)
	u.update(node.ID, func(s *source) {
		s.noteResult(upload.ID, secrets, result, err)
		if s.asked == asked {
			s.asked = nil
			asked.done <- pulled{result, err}
		}
	})
	return true
}

func (s *source) noteResult(uploadID string, secrets []string, result api.Edited, err error) {
	s.receipt = wire.Receipt{ID: uploadID, Revision: result.Revision}
	s.failure, s.retryAt, s.awaited = "", time.Time{}, nil
	if err == nil {
		return
	}
	s.receipt.Error = wire.Printable(err.Error())
	switch {
	case !strings.HasPrefix(uploadID, followPrefix):
	case errors.Is(err, rollout.ErrOpen):
		s.failure, s.awaited = s.receipt.Error, secrets
	default:
		s.failure, s.retryAt = s.receipt.Error, time.Now().Add(followRetry)
	}
}

// store writes the files. as, if set, is the name of the only one.
func (u *Uploads) store(c *change.Change, node *registry.Node, upload *wire.Upload, as string, nodeTime time.Time) error {
	if !node.Active() {
		return errors.New("the node is revoked")
	}
	if err := node.Verify(c.Keys); err != nil {
		return err
	}
	_, report := u.Fleet.Last(node.ID)
	stored, before := map[string]string{}, u.of(node.ID).stored
	for _, source := range report.Sources {
		stored[source.Target] = before[source.Target]
	}
	outdated, err := u.outdated(c.Tx, node, upload, nodeTime)
	if err != nil {
		return err
	}
	written := map[string]bool{}
	for _, file := range upload.Files {
		name := cmp.Or(as, file.Name)
		if allowed, _ := u.mayUpload(node, name); !allowed && as == "" {
			return api.CodeForbidden.Errorf("no [[upload]] in hub.toml lets %s write %s", node.Name, name)
		}
		content, err := c.Keys.Sealing.Open(seal.UploadUse(node.ID, upload, file.Target), file.Envelope)
		switch {
		case err != nil:
			err = errors.New("the upload is not sealed to this hub's present key: try again")
		case content.Len() == 0:
			err = api.CodeInvalid.Errorf("the file of %s is empty", file.Target)
		case written[name]:
			err = api.CodeInvalid.Errorf("%s is the source of %s and of another target", name, file.Target)
		case outdated[file.Target]:
			c.KeepIfSet(name)
			err = c.NoteOffered(name, content)
		default:
			var effect api.Effect
			effect, err = c.Set(name, content)
			if err == nil && effect != api.Unchanged {
				err = noteUpload(c.Tx, name, node.ID, storedAs(upload, file, nodeTime))
			}
		}
		content.Clear()
		if err != nil {
			return err
		}
		written[name] = true
		if name == file.Name {
			stored[file.Target] = file.Stamp
		}
	}
	return u.saveStamps(c.Tx, node.ID, stored)
}
