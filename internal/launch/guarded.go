package launch

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
)

// guardedKeys make a loader, a shell, an interpreter or a common tool run code that the value chooses.
// No such list is complete. The loader's are spelled out, since keys such as LD_SDK_KEY are ordinary secrets.
const guardedKeys = `PATH HOME SHELL XDG_CONFIG_HOME XDG_CONFIG_DIRS XDG_DATA_HOME XDG_DATA_DIRS
	LD_PRELOAD LD_LIBRARY_PATH LD_AUDIT LD_ORIGIN_PATH LD_DEBUG_OUTPUT LD_PROFILE_OUTPUT
	GCONV_PATH GLIBC_TUNABLES LOCPATH NLSPATH OPENSSL_CONF OPENSSL_ENGINES OPENSSL_MODULES
	BASH_ENV BASHOPTS SHELLOPTS CDPATH IFS PROMPT_COMMAND PS0 PS1 PS2 PS4 ZDOTDIR FPATH
	NODE_OPTIONS NODE_PATH BUN_OPTIONS NPM_CONFIG_SCRIPT_SHELL NPM_CONFIG_NODE_OPTIONS NPM_CONFIG_USERCONFIG
	PYTHONPATH PYTHONHOME PYTHONSTARTUP PYTHONUSERBASE PYTHONWARNINGS PYTHONBREAKPOINT
	PERL5OPT PERL5LIB PERLLIB PERL5DB RUBYOPT RUBYLIB GEM_HOME GEM_PATH BUNDLE_GEMFILE
	PHPRC PHP_INI_SCAN_DIR LUA_INIT LUA_PATH LUA_CPATH
	CLASSPATH JAVA_HOME JAVA_OPTS JAVA_TOOL_OPTIONS JDK_JAVA_OPTIONS _JAVA_OPTIONS
	DOTNET_STARTUP_HOOKS CORECLR_PROFILER_PATH GOFLAGS RUSTC_WRAPPER MAKEFLAGS MAKEFILES CC CXX
	GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS GIT_EXEC_PATH GIT_EXTERNAL_DIFF GIT_PROXY_COMMAND GIT_EDITOR GIT_PAGER
	SSH_ASKPASS SUDO_ASKPASS EDITOR VISUAL PAGER BROWSER LESSOPEN LESSCLOSE POSTERN_HOST POSTERN_SOCKET`

func choosesCode(key string, value []byte) bool {
	if key == "ENV" {
		// An interactive sh expands it, and reads that file. ENV=production is common, and names none.
		return bytes.ContainsAny(value, "/$`")
	}
	key = strings.ToUpper(key) // npm reads either case, and zsh ties path to PATH
	return slices.Contains(guarded(), key) || strings.HasPrefix(key, "DYLD_") || strings.HasPrefix(key, "GIT_CONFIG")
}

var guarded = sync.OnceValue(func() []string { return strings.Fields(guardedKeys) })

// AllowFlag adds --allow, whose keys go to [Program.Exec].
func AllowFlag(command *cobra.Command) *[]string {
	allowed := command.Flags().StringSlice("allow", nil,
		"let a secret set this key, though it decides what code runs, as PATH does")
	_ = command.RegisterFlagCompletionFunc("allow", cobra.NoFileCompletions)
	return allowed
}
