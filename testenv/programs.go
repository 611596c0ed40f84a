package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

// A Program describes a server or client that tests need and how to install it.
type Program struct {
	Name       string   // name of the executable
	SearchDirs []string // glob patterns, searched before PATH
	Apt        []string // Debian packages that provide it
	Conda      []string // conda-forge packages that provide it
}

// PostgresProgram is PostgreSQL's server. Its other executables are in the same directory.
var PostgresProgram = Program{
	Name:       "postgres",
	SearchDirs: []string{"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/opt/homebrew/opt/postgresql*/bin"},
	Apt:        []string{"postgresql"},
	Conda:      []string{"postgresql"},
}

// ShellPrograms lists the programs that the manual's commands use.
var ShellPrograms = []Program{
	{Name: "psql", Apt: []string{"postgresql-client"}, Conda: []string{"postgresql"}},
	{Name: "curl", Apt: []string{"curl"}, Conda: []string{"curl"}},
	{Name: "jq", Apt: []string{"jq"}, Conda: []string{"jq"}},
}

// ChromiumProgram is the browser in which the console is tested.
var ChromiumProgram = Program{Name: "chromium", Apt: []string{"chromium"}}

// Required lists the programs that the tests need, apart from those tagged interop.
var Required = append([]Program{
	PostgresProgram,
	MariaDBProgram,
	ChromiumProgram,
	LocalesProgram,
}, ShellPrograms...)

// Find returns the program's path.
func (p Program) Find() (string, error) {
	for _, dir := range p.SearchDirs {
		if found, _ := filepath.Glob(filepath.Join(dir, p.Name)); len(found) > 0 {
			return slices.Max(found), nil
		}
	}
	if path, err := exec.LookPath(p.Name); err == nil {
		return filepath.EvalSymlinks(path)
	}
	if prefix, err := condaPrefix(p.Name); err == nil {
		if path, err := exec.LookPath(filepath.Join(prefix, "bin", p.Name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed; run `go run ./testenv/install`", p.Name)
}

// Install installs the program with apt if that needs no password, and otherwise from conda-forge
// into the user's cache directory.
func (p Program) Install() error {
	if apt := aptCommand(); apt != nil && len(p.Apt) > 0 {
		run := func(args ...string) error {
			return runQuietly(exec.Command(apt[0], slices.Concat(apt[1:], args)...))
		}
		if err := run("update"); err != nil {
			return err
		}
		return run(append([]string{"install", "-y", "--no-install-recommends"}, p.Apt...)...)
	}
	if _, err := exec.LookPath("micromamba"); err != nil || len(p.Conda) == 0 {
		return fmt.Errorf("%s is missing, and neither apt-get nor micromamba can install it here; "+
			"install %v with your package manager and put %[1]s on PATH", p.Name, p.Apt)
	}
	_, err := CondaEnvironment(p.Name, p.Conda...)
	return err
}

// Unpack returns the program's path. If it is not installed, its Debian packages are extracted into
// the user's cache directory, which, unlike installing them, starts no service.
func (p Program) Unpack() (string, error) {
	dir, err := CacheDir("debian", p.Name)
	if err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock") // Test binaries run in parallel.
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	p.SearchDirs = append(slices.Clone(p.SearchDirs), filepath.Join(dir, "usr", "*bin"))
	if path, err := p.Find(); err == nil {
		return path, nil
	}
	if apt := aptCommand(); apt != nil {
		if err := runQuietly(exec.Command(apt[0], append(apt[1:], "update")...)); err != nil {
			return "", err
		}
	}
	const script = `apt-get download "$@" && for deb in *.deb; do dpkg-deb -x "$deb" . && rm "$deb"; done`
	unpack := exec.Command("sh", append([]string{"-c", script, "sh"}, p.Apt...)...)
	unpack.Dir = dir
	if err := runQuietly(unpack); err != nil {
		return "", fmt.Errorf("put %s on PATH: %w", p.Name, err)
	}
	return p.Find()
}

func aptCommand() []string {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return nil
	}
	command := []string{"env", "DEBIAN_FRONTEND=noninteractive", "apt-get"}
	if os.Geteuid() == 0 {
		return command
	}
	if exec.Command("sudo", "-n", "true").Run() == nil {
		return append([]string{"sudo", "-n"}, command...)
	}
	return nil
}
