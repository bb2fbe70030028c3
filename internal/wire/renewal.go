package wire

// HubKeys are the public keys by which a node knows its hub. A beat says which
// the node has, and a reply brings them up to date.
type HubKeys struct {
	Certificate Digest    `json:"certificate"`
	Transport   VerifyKey `json:"transport_key"`
	Approval    VerifyKey `json:"approval_key"`
	Sealing     SealKey   `json:"sealing_key"`
}

// Renewal is a reply's change to a node's identity. A reply with one carries no other work.
type Renewal struct {
	// Hub replaces the node's pins.
	Hub HubKeys `json:"hub,omitzero"`
	// Name is sent to an adopted node, which does not know its name yet. Without Hub, it renames the node.
	Name string `json:"name,omitempty"`
	// MakeKeys asks for NextKeys in the beat, and UseKeys says that the hub has stored these.
	MakeKeys bool     `json:"make_keys,omitempty"`
	UseKeys  NodeKeys `json:"use_keys,omitzero"`
}

// Renames reports whether r is a new name for a node that has one.
func (r Renewal) Renames() bool { return r.Name != "" && r.Hub == HubKeys{} }

const handoverDomain = "postern-handover-v1"

// Handover is the old approval key's signature of the key that replaces it.
type Handover struct {
	To        VerifyKey `json:"to"`
	Signature []byte    `json:"signature"`
}

// HandOver makes the Handover from old to next.
func HandOver(old SigningKey, next VerifyKey) Handover {
	return Handover{next, old.sign(Frame([]byte(handoverDomain), next[:]))}
}

// WithHandovers wraps an answer for a node that may have an earlier approval key.
func WithHandovers(chain []Handover, answer []byte) []byte {
	fields := [][]byte{[]byte(handoverDomain), answer}
	for _, link := range chain {
		fields = append(fields, link.To[:], link.Signature)
	}
	return Frame(fields...)
}

const maxHandovers = 1000

// followHandovers undoes WithHandovers. It returns the answer, and the newest
// key to which the pinned one has handed over.
func followHandovers(body []byte, pinned VerifyKey) ([]byte, VerifyKey) {
	f, err := Unframe(body)
	if err != nil || len(f) < 2 || len(f) > 2+2*maxHandovers || string(f[0]) != handoverDomain {
		return body, pinned
	}
	for links := f[2:]; len(links) >= 2; links = links[2:] {
		if len(links[0]) == len(pinned) && pinned.verify(Frame([]byte(handoverDomain), links[0]), links[1]) {
			pinned = VerifyKey(links[0])
		}
	}
	return f[1], pinned
}
