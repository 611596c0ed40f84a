package testenv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// GlibcDatabaseZone is the default time zone of the databases that GlibcPostgres creates.
const GlibcDatabaseZone = "America/New_York"

// LocalesProgram belongs to the package that has the source files of glibc's locales.
var LocalesProgram = Program{Name: "locale-gen", SearchDirs: []string{"/usr/sbin"}, Apt: []string{"locales"}}

var localeMutex sync.Mutex

// GlibcPostgres creates a database in glibc's en_US.UTF-8 whose default time zone is GlibcDatabaseZone.
// It has the collations "en_US" and "en_US.utf8", as on a host where that locale is installed.
func GlibcPostgres(t testing.TB) *Database {
	t.Helper()
	server, err := sharedPostgres()
	require.NoError(t, err)
	return server.NewGlibcDatabase(t)
}

// NewGlibcDatabase is GlibcPostgres on the server s.
func (s *Server) NewGlibcDatabase(t testing.TB) *Database {
	t.Helper()
	require.NoError(t, s.AddLocale("en_US.UTF-8"))
	db := s.NewDatabaseWith(t, "template template0 locale 'en_US.UTF-8'")
	db.Exec(t, fmt.Sprintf(`alter database %s set timezone = '%s';
		create collation if not exists pg_catalog."en_US" (locale = 'en_US.UTF-8');
		create collation if not exists pg_catalog."en_US.utf8" (locale = 'en_US.UTF-8')`, db.Name, GlibcDatabaseZone))
	return db
}

// ICUPostgres creates a database whose default collation is ICU's en-US.
func ICUPostgres(t testing.TB) *Database {
	t.Helper()
	server, err := sharedPostgres()
	require.NoError(t, err)
	return server.NewICUDatabase(t)
}

// NewICUDatabase is ICUPostgres on the server s.
func (s *Server) NewICUDatabase(t testing.TB) *Database {
	t.Helper()
	require.NoError(t, s.AddLocale("en_US.UTF-8"))
	return s.NewDatabaseWith(t, "template template0 locale_provider icu icu_locale 'en-US' locale 'en_US.UTF-8'")
}

// AddLocale makes a glibc locale such as es_AR.UTF-8 available to the server's new connections,
// without installing it on the host.
func (s *Server) AddLocale(name string) error {
	localeMutex.Lock()
	defer localeMutex.Unlock()
	target := filepath.Join(s.localeDir(), name)
	if _, err := os.Stat(target); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	compiled, err := compileLocale(name)
	if err != nil {
		return err
	}
	return os.CopyFS(target, os.DirFS(compiled)) // an unprivileged server cannot read the cache directory
}

// localeDir is the server's LOCPATH.
func (s *Server) localeDir() string { return filepath.Join(s.config.Dir, "locales") }

// compileLocale runs localedef, once per glibc version, and returns the compiled locale's directory.
func compileLocale(name string) (string, error) {
	if _, err := LocalesProgram.Find(); err != nil {
		return "", err
	}
	version, err := exec.Command("getconf", "GNU_LIBC_VERSION").Output()
	if err != nil {
		return "", fmt.Errorf("getconf GNU_LIBC_VERSION: %w", err)
	}
	cacheDir, err := CacheDir("locales", strings.Join(strings.Fields(string(version)), "-"))
	if err != nil {
		return "", err
	}
	compiled := filepath.Join(cacheDir, name)
	if _, err := os.Stat(compiled); err == nil {
		return compiled, nil
	}
	temporaryDir, err := os.MkdirTemp(cacheDir, "partial-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(temporaryDir) }()
	source, charmap, _ := strings.Cut(name, ".")
	if err := runQuietly(exec.Command("localedef", "-i", source, "-f", charmap, temporaryDir)); err != nil {
		return "", err
	}
	// ErrExist means that another test process compiled it first.
	if err := os.Rename(temporaryDir, compiled); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return compiled, nil
}
