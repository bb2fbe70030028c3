package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"postern/internal/durable"
	"postern/internal/node/proxy"
	"postern/internal/pinnedtls"
	"postern/internal/seal"
	"postern/internal/wire"
)

// pendingFolder holds new keys until the hub has taken them, so that a failed
// enrolment leaves a working identity alone.
const pendingFolder = "enrolling"

// EnrollOptions says how a node asks to enrol.
type EnrollOptions struct {
	Token wire.Token
	// HubURL, if set, overrides the token's.
	HubURL string
	// Endpoint is empty for a node that dials.
	Endpoint string
	// Host completes the name if the token is for several nodes.
	Host string
	// Print sends nothing: the operator carries the request, and the node never dials.
	Print bool
	// Routes is nil for a direct connection.
	Routes *proxy.Routes
	// Send, if set, takes the request to the hub in place of HTTPS.
	Send func(request []byte) (answer []byte, err error)
}

// Enroll joins the hub that made the token, and returns the signed request too.
// It can be run again after any failure, and then uses the same keys. The
// caller holds the state directory's lock.
func Enroll(ctx context.Context, state *durable.Dir, a EnrollOptions) (details Details, request []byte, err error) {
	details = Details{
		Version: detailsFormat, Invite: wire.InviteID(a.Token.Key.Public()), Hub: a.Token.Hub, Endpoint: a.Endpoint,
	}
	rand.Read(details.FingerprintKey[:])
	if current, err := Load(state); err == nil {
		defer current.Close()
		details.FingerprintKey = current.FingerprintKey // so that the node still knows its own files
		if a.repeatsEnrollment(ctx, state.Path(""), current.Details) {
			_, request, err = a.sign(current.dir)
			return current.Details, request, err
		}
	}
	dir, err := pendingKeys(state, details)
	if err != nil {
		return details, nil, err
	}
	defer dir.Close()
	if details.ID, request, err = a.sign(dir); err != nil {
		return details, nil, err
	}
	if a.Print {
		details.Hub.URL = ""
	} else {
		enrolled, err := a.submit(ctx, request)
		if err == nil && a.Token.Others != nil {
			err = writeHubs(dir, wire.Hubs{Addresses: Addresses(a.Token.Hub.URL, a.Token.Others)})
		}
		if err != nil {
			return details, nil, err
		}
		details.Name, details.HubSealing = enrolled.Name, enrolled.Sealing
	}
	if err := dir.WriteJSON(detailsFile, details); err != nil {
		return details, nil, err
	}
	if err := state.RemoveAll(folder); err != nil {
		return details, nil, err
	}
	return details, request, errors.Join(state.Rename(pendingFolder, folder), state.Sync())
}

func (a EnrollOptions) sign(dir *durable.Dir) (wire.NodeID, []byte, error) {
	signing, keys, err := readKeys(dir)
	if err != nil {
		return "", nil, err
	}
	enrollment := wire.Enrollment{Invite: a.Token.Key.Public(), Keys: keys, Endpoint: a.Endpoint, Host: a.Host}
	request, err := enrollment.Sign(a.Token.Key, signing)
	return wire.IDOf(keys.Signing), request, err
}

// pendingKeys returns the folder with the keys for this invite, which it makes
// unless an earlier try did.
func pendingKeys(state *durable.Dir, details Details) (*durable.Dir, error) {
	dir, err := state.Sub(pendingFolder)
	if err != nil {
		return nil, err
	}
	var earlier Details
	if dir.ReadJSON(detailsFile, detailsFormat, &earlier) == nil && earlier.Invite == details.Invite {
		return dir, nil
	}
	if err := errors.Join(dir.Close(), state.RemoveAll(pendingFolder)); err != nil {
		return nil, err
	}
	if dir, err = state.Sub(pendingFolder); err != nil {
		return nil, err
	}
	if err := errors.Join(createKeys(dir), CreateMarks(dir)); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, dir.WriteJSON(detailsFile, details) // last, since it shows that the other files are complete
}

func createKeys(dir *durable.Dir) error {
	sealing, err := seal.NewIdentity()
	if err != nil {
		return err
	}
	_, err = pinnedtls.EnsureCertificate(dir)
	return errors.Join(err,
		dir.WriteFile(signingFile, wire.NewSigningKey().Seed()),
		dir.WriteFile(sealingFile, sealing.Bytes()))
}

func (a EnrollOptions) submit(ctx context.Context, request []byte) (enrolled wire.Enrolled, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	hubs := []string{cmp.Or(a.HubURL, a.Token.Hub.URL)}
	if a.Token.Others != nil {
		hubs = Addresses(hubs[0], Addresses(a.Token.Hub.URL, a.Token.Others))
	}
	var answer []byte
	if a.Send != nil {
		answer, err = a.Send(request)
	} else {
		answer, err = hubQuery{a.Routes, hubs, a.Token.Hub.Certificate, wire.EnrollPath, request}.ask(ctx)
	}
	if err != nil {
		return enrolled, fmt.Errorf("enrol at %w", err)
	}
	if enrolled, err = wire.OpenEnrolled(answer, a.Token.Hub.Approval, request); err != nil {
		err = fmt.Errorf("enrol at %s: %w", hubs[0], err)
	}
	return enrolled, err
}
