package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// These environment variables replace the installed servers with conda-forge's builds.
const (
	// postgresVersionVariable holds a major version of PostgreSQL, such as 18.
	postgresVersionVariable = "LARDER_TEST_POSTGRES"
	// mysqlVersionVariable holds a version of MySQL, such as 8.4, which then replaces MariaDB.
	mysqlVersionVariable = "LARDER_TEST_MYSQL"
)

// rootServerDir holds the servers that root installs. They run as the user nobody, who cannot
// access root's cache directory.
const rootServerDir = "/var/cache/larder-tests"

// UsesMySQL reports whether the functions named for MariaDB start MySQL instead.
func UsesMySQL() bool { return os.Getenv(mysqlVersionVariable) != "" }

// findPostgres returns the path of the PostgreSQL server that tests use.
var findPostgres = sync.OnceValues(func() (string, error) {
	path, err := PostgresProgram.Find()
	version := os.Getenv(postgresVersionVariable)
	if version == "" {
		return path, err
	}
	if err == nil {
		if output, err := exec.Command(path, "--version").Output(); err == nil && strings.Contains(string(output), "(PostgreSQL) "+version+".") {
			return path, nil
		}
	}
	return installServer("postgres", "postgresql", version)
})

// findMySQL returns the path of the MariaDB or MySQL server that tests use.
func findMySQL() (string, error) {
	if !UsesMySQL() {
		return MariaDBProgram.Find()
	}
	return installServer("mysqld", "mysql-server", os.Getenv(mysqlVersionVariable))
}

// installServer returns the path of program in the given version of a conda-forge package.
func installServer(program, condaPackage, version string) (string, error) {
	name := condaPackage + "-" + version
	prefix, err := condaPrefix(name)
	if os.Geteuid() == 0 {
		prefix, err = filepath.Join(rootServerDir, name), os.MkdirAll(rootServerDir, 0o755)
	}
	if err != nil {
		return "", err
	}
	bin, err := createCondaEnvironment(prefix, condaPackage+"="+version)
	if err != nil {
		return "", fmt.Errorf("installing %s %s: %w", condaPackage, version, err)
	}
	return filepath.Join(bin, program), nil
}
