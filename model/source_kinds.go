package model

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/suggest"
)

// More kinds of source. Files have several schemes, or none.
const (
	SchemeMySQL = "mysql"
	SchemeSpark = "sc"
	SchemeJDBC  = "jdbc"
	KindFiles   = "files"
)

var oraclePassword = regexp.MustCompile(`^oracle:\w+:[^@]+/.*@`)

// SourceKind returns the kind of source for address: its scheme, or KindFiles. It is empty if that
// depends on ${NAME}.
func SourceKind(address string) string {
	switch scheme := Scheme(address); {
	case address == "" || needsExpansion(address):
		return ""
	case scheme == "" || scheme == "file" || slices.Contains(bucketSchemes, scheme):
		return KindFiles
	case scheme == "mariadb":
		return SchemeMySQL
	default:
		return scheme
	}
}

// resolveOtherSourceURL is ResolveSourceURL for every kind except PostgreSQL and SQLite.
func resolveOtherSourceURL(address, dir string) (string, error) {
	scheme := Scheme(address)
	_, rest, _ := strings.Cut(address, ":")
	switch kind := SourceKind(address); {
	case kind == SchemeJDBC && oraclePassword.MatchString(rest):
		return "", errors.New("contains user/password@; write jdbc:oracle:thin:@host:1521/service, and give user and password as settings after a ?")
	case (kind == SchemeMySQL || kind == SchemeSpark) && strings.HasPrefix(rest, "//"), kind == SchemeJDBC && strings.Contains(rest, ":"):
		return scheme + ":" + rest, nil
	case scheme == "" && slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, filepath.Ext(address)):
		return "", errors.New("must start with sqlite: to name a SQLite database")
	case kind == KindFiles && (scheme != "" || !isConnectionString(address)):
		return ResolveLakeRoot(address, dir)
	default:
		supportedSchemes := slices.Concat(sourceSchemes, bucketSchemes, []string{SchemeMySQL, "mariadb", SchemeSpark, SchemeJDBC})
		return "", fmt.Errorf("must start with postgres://, mysql://, mariadb://, sqlite:, sc://, jdbc:, s3://, gs:// or azblob://, or be a directory%s",
			suggest.DidYouMean(scheme, supportedSchemes))
	}
}

// isConnectionString reports whether an address with no scheme is a database connection string. If
// it were treated as a directory, its password would appear in errors.
func isConnectionString(address string) bool {
	first, _, _ := strings.Cut(address, "/")
	return strings.ContainsAny(referencePattern.ReplaceAllString(first, ""), "@=:")
}
