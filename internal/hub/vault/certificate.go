package vault

import (
	"bytes"
	"encoding/asn1"
	"encoding/base64"
	"time"
)

// validity is when a certificate is good.
type validity struct{ NotBefore, NotAfter time.Time }

// earliestCertificate returns the validity of the PEM certificate in value that expires first, or zero if there is none.
// encoding/pem would leave a copy of each private key beside it, and miss one that is indented or in a JSON string.
func earliestCertificate(value []byte) (earliest validity) {
	for {
		_, rest, found := bytes.Cut(value, []byte("-----BEGIN "))
		if !found {
			return earliest
		}
		label, rest, _ := bytes.Cut(rest, []byte("-----"))
		end := bytes.IndexByte(rest, '-')
		if value = rest; end < 0 {
			return earliest
		}
		if string(label) != "CERTIFICATE" && string(label) != "TRUSTED CERTIFICATE" {
			continue
		}
		if v := readValidity(rest[:end]); !v.NotAfter.IsZero() && (earliest.NotAfter.IsZero() || v.NotAfter.Before(earliest.NotAfter)) {
			earliest = v
		}
	}
}

// readValidity parses no further than the dates. crypto/x509 refuses some certificates that servers use.
func readValidity(body []byte) validity {
	for _, filler := range []string{`\n`, `\r`, `\`, " ", "\t"} {
		body = bytes.ReplaceAll(body, []byte(filler), nil)
	}
	der, err := base64.StdEncoding.AppendDecode(nil, body)
	if err != nil {
		return validity{}
	}
	var certificate struct {
		Signed struct {
			Version                   int `asn1:"optional,explicit,default:0,tag:0"`
			Serial, Algorithm, Issuer asn1.RawValue
			Validity                  validity
		}
	}
	if _, err := asn1.Unmarshal(der, &certificate); err != nil {
		return validity{}
	}
	return certificate.Signed.Validity
}
