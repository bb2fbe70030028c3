package identity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"postern/internal/durable"
	"postern/internal/link"
	"postern/internal/seal"
	"postern/internal/wire"
)

// pendingFolder holds new keys until the hub has taken them, so that a failed
// enrolment leaves a working identity alone.
const pendingFolder = "enrolling"

// Enroll joins the hub that made token. It can be run again after any failure,
// and then sends the same keys. hubURL, if set, overrides the token's. The
// caller holds the state directory's lock.
func Enroll(ctx context.Context, state *durable.Dir, token wire.Token, hubURL, endpoint string) (Details, error) {
	details := Details{Version: detailsFormat, Invite: wire.InviteID(token.Key.Public()), Hub: token.Hub, Endpoint: endpoint}
	if current, err := Load(state); err == nil {
		if err := current.Close(); err != nil || current.Invite == details.Invite {
			return current.Details, err
		}
	}
	dir, err := pendingKeys(state, details)
	if err != nil {
		return details, err
	}
	defer dir.Close()
	signing, signingErr := readKey(dir, signingFile, wire.SigningKeyFromSeed)
	sealing, sealingErr := readKey(dir, sealingFile, seal.ParseIdentity)
	certificate, certificateErr := link.LoadCertificate(dir)
	if err := errors.Join(signingErr, sealingErr, certificateErr); err != nil {
		return details, err
	}
	keys := wire.NodeKeys{Signing: signing.Public(), Sealing: sealing.Recipient(), Certificate: link.Pin(certificate)}
	request, err := wire.Enrollment{Invite: token.Key.Public(), Keys: keys, Endpoint: endpoint}.Sign(token.Key, signing)
	if err != nil {
		return details, err
	}
	hubURL = cmp.Or(hubURL, token.Hub.URL)
	enrolled, err := send(ctx, hubURL, token.Hub, request)
	if err != nil {
		return details, fmt.Errorf("enrol at %s: %w", hubURL, err)
	}
	details.ID, details.Name, details.HubSealing = wire.IDOf(keys.Signing), enrolled.Name, enrolled.Sealing
	if err := dir.WriteJSON(detailsFile, details); err != nil {
		return details, err
	}
	if err := state.RemoveAll(folder); err != nil {
		return details, err
	}
	return details, errors.Join(state.Rename(pendingFolder, folder), state.Sync())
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
	if err := createKeys(dir); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, dir.WriteJSON(detailsFile, details) // last, since it vouches for the rest
}

func createKeys(dir *durable.Dir) error {
	sealing, err := seal.NewIdentity()
	if err != nil {
		return err
	}
	_, err = link.EnsureCertificate(dir)
	return errors.Join(err, dir.WriteFile(signingFile, wire.NewSigningKey().Seed()), dir.WriteFile(sealingFile, sealing.Bytes()), CreateMarks(dir))
}

func send(ctx context.Context, url string, hub wire.HubPins, request []byte) (wire.Enrolled, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	conn, err := link.Dial(ctx, url, hub.Certificate, link.HTTP1)
	if err != nil {
		return wire.Enrolled{}, err
	}
	defer conn.Close()
	response, err := conn.Post(ctx, wire.EnrollPath, nil, request)
	if err != nil {
		return wire.Enrolled{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusForbidden {
		return wire.Enrolled{}, link.Refusal(response, time.Now())
	}
	answer, err := wire.ReadBounded(response.Body, response.ContentLength, wire.MaxEnrollment)
	if err != nil {
		return wire.Enrolled{}, err
	}
	if response.StatusCode == http.StatusForbidden {
		return wire.Enrolled{}, errors.New(wire.Printable(string(answer)))
	}
	return wire.OpenEnrolled(answer, hub.Approval, request)
}
