package hub

import (
	"strings"
	"testing"

	"postern/internal/wire"
)

func TestANodesAddressStaysTextInTheRemedy(t *testing.T) {
	endpoint, err := wire.ParseURL("https://[::1%25$(reboot)]:7641") // a zone may hold anything, and still connects
	if err != nil {
		t.Fatal(err)
	}
	if why := (&runs{elsewhere: endpoint}).whyCloned("web1"); !strings.Contains(why, "endpoint web1 '"+endpoint+"'`") {
		t.Errorf("it says %s", why)
	}
}
