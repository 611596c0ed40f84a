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

// The kinds of source, by their URLs' schemes.
const (
	SchemePostgres = "postgres"
	SchemeSQLite   = "sqlite"
)

const maxURLLength = 4096

var (
	sourceSchemes  = []string{SchemePostgres, "postgresql", SchemeSQLite}
	bucketSchemes  = []string{"s3", "gs", "azblob"}
	catalogSchemes = []string{"https", "http", "glue"}
	schemeOfURL    = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+]{1,15}):`)
)

// Scheme returns a URL's scheme in lower case, or "" if it has none or if that
// comes from ${NAME}.
func Scheme(address string) string {
	match := schemeOfURL.FindStringSubmatch(address)
	if match == nil {
		return ""
	}
	return strings.Replace(strings.ToLower(match[1]), "postgresql", SchemePostgres, 1)
}

// needsExpansion reports whether location starts with a variable, and so cannot be validated until
// it is expanded.
func needsExpansion(location string) bool { return strings.HasPrefix(location, "${") }

func checkReferences(location string) error {
	if strings.Contains(referencePattern.ReplaceAllString(Redact(location), ""), "${") {
		return errors.New("a variable is written ${NAME}, with letters, digits and _ only")
	}
	return nil
}

// ResolveSourceURL validates a source's URL and resolves a relative path in it against dir. Its
// errors do not quote the URL.
func ResolveSourceURL(address, dir string) (string, error) {
	address = strings.TrimSpace(address)
	if len(address) > maxURLLength {
		return "", fmt.Errorf("is longer than %d bytes", maxURLLength)
	}
	if err := checkReferences(address); err != nil || needsExpansion(address) {
		return address, err
	}
	_, rest, _ := strings.Cut(address, ":")
	switch scheme := Scheme(address); {
	case address == "":
		return "", errors.New("is missing; write one such as postgres://user@host/database or ${SHOP_URL}")
	case scheme == SchemePostgres && strings.HasPrefix(rest, "//"):
		return SchemePostgres + ":" + rest, nil
	case scheme == SchemeSQLite:
		path, err := resolvePath(strings.TrimPrefix(rest, "//"), dir)
		if path == "" {
			err = errors.New("names no file; write sqlite:shop.db")
		}
		return SchemeSQLite + ":" + path, err
	default:
		return resolveOtherSourceURL(address, dir)
	}
}

// ResolveLakeRoot validates a directory or a bucket URL, and resolves a directory against dir.
func ResolveLakeRoot(location, dir string) (string, error) {
	scheme := Scheme(location)
	if scheme == "" || scheme == "file" {
		return ResolveDirectory(location, dir)
	}
	if !slices.Contains(bucketSchemes, scheme) || !strings.HasPrefix(location[len(scheme):], "://") {
		return "", fmt.Errorf("must be a directory or start with s3://, gs:// or azblob://%s", suggest.DidYouMean(scheme, bucketSchemes))
	}
	base, options, hasOptions := strings.Cut(location[len(scheme)+len("://"):], "?")
	if base = strings.TrimRight(base, "/"); base == "" {
		return "", errors.New("names no bucket")
	}
	if hasOptions {
		base += "?" + options
	}
	return scheme + "://" + base, checkReferences(location)
}

// ResolveDirectory validates a local directory path and resolves it against dir.
func ResolveDirectory(location, dir string) (string, error) {
	location = strings.TrimPrefix(location, "file://")
	if Scheme(location) != "" {
		return "", errors.New("must be a directory on this machine")
	}
	if err := checkReferences(location); err != nil {
		return "", err
	}
	return resolvePath(location, dir)
}

func checkCatalogURL(location, _ string) (string, error) {
	if location == "" || needsExpansion(location) || slices.Contains(catalogSchemes, Scheme(location)) {
		return location, checkReferences(location)
	}
	return "", errors.New("must start with https://, http:// or glue://")
}

func resolvePath(path, dir string) (string, error) {
	switch {
	case path == "" || needsExpansion(path):
		return path, nil
	case strings.HasPrefix(path, "~"):
		return path, errors.New("~ is not expanded; write ${HOME}")
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	default:
		return filepath.Join(dir, path), nil
	}
}
