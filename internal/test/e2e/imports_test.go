package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"postern/internal/test/testfleet"
)

func TestAPIImportsNoHubCode(t *testing.T) {
	t.Parallel()
	packages, err := exec.Command("go", "list", "-deps", "postern/internal/api").Output()
	testfleet.Must(t, err)
	if strings.Contains(string(packages), "postern/internal/hub") {
		t.Errorf("it depends on:\n%s", packages)
	}
}

func TestNodeLinksNoHubVaultOrWebCode(t *testing.T) {
	t.Parallel()
	linked := func(command string) (found []string) {
		packages, err := exec.Command("go", "list", "-deps", "postern/cmd/"+command).Output()
		testfleet.Must(t, err)
		for name := range strings.FieldsSeq(string(packages)) {
			for _, hubOnly := range []string{"postern/internal/hub", "html/template", "bbolt", "argon2", "prometheus", "hashicorp"} {
				if strings.Contains(name, hubOnly) {
					found = append(found, name)
				}
			}
		}
		return found
	}
	if found := linked("postern-node"); found != nil {
		t.Errorf("the node links %q", found)
	}
	if linked("postern") == nil {
		t.Error("the search is blind: the hub links none of them either")
	}
}
