package names

import "testing"

func TestGrantCoversOnlyWhatIsBelowIt(t *testing.T) {
	grants := Grants{"app", "hosts/web1", ""}
	for selector, want := range map[Selector]bool{
		"app": true, "app/KEY": true, "app/*": true, "app/deep/*": true, "hosts/web1/*": true,
		"apple/KEY": false, "app.x/*": false, "App/KEY": false, "hosts/*": false, "hosts/web10/*": false, "db/app": false,
	} {
		if grants.Cover(selector) != want {
			t.Errorf("%s: want %t", selector, want)
		}
	}
}

func TestSelectorGrammar(t *testing.T) {
	for selector, valid := range map[Selector]bool{
		"KEY": true, "app/*": true, "a/.env": true, "a/me@host+1-2": true,
		"": false, "*": false, "/*": false, "app/*/KEY": false, "app/K*": false, "app/": false, "/app": false, "app//KEY": false,
		"app/..": false, "app/./KEY": false, "app/-rf": false, "app/KEY\n": false, "app/é": false,
	} {
		if err := selector.Check(); (err == nil) != valid {
			t.Errorf("%q: %v", selector, err)
		}
	}
}
