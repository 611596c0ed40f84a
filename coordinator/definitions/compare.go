package definitions

import (
	"context"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
)

// A fileComparison is the memoized result of the last FileDiffers call. Every command sends its
// file, and parsing a large one would cost more than the command itself.
type fileComparison struct {
	file       File
	applied    *model.Definitions
	hasChanged bool
	secrets    model.Secrets
}

// FileDiffers reports whether file differs semantically from the last applied file. An invalid file
// always differs. Every command calls this, so a principal without the apply permission gets false
// instead of an error; the true result would reveal information about the definitions.
func (s *Service) FileDiffers(ctx context.Context, principal authz.Principal, file File) (bool, error) {
	if p, err := authz.Load(ctx, s.catalog, principal); err != nil || p.AuthorizeApply() != nil {
		return false, err
	}
	applied, last := s.catalog.Definitions.State(), s.lastComparison.Load()
	if last == nil || last.file != file || last.applied != applied.File {
		last = &fileComparison{file: file, applied: applied.File, hasChanged: true}
		if defs, err := parseFile(file); err == nil {
			if applied.File != nil {
				defs.Dir = applied.File.Dir // Each machine may store the file in a different directory.
			}
			last.hasChanged, last.secrets = asJSON(defs) != asJSON(applied.File), defs.Secrets
		}
		s.lastComparison.Store(last)
	}
	return last.hasChanged || secretsDiffer(last.secrets, applied), nil
}

// differsFromApplied compares parsed definitions, not digests of the text, which would put a hash
// of each password in the catalog.
func differsFromApplied(file *model.Definitions, applied catalog.State) bool {
	return secretsDiffer(file.Secrets, applied) || asJSON(file) != asJSON(applied.File)
}

func secretsDiffer(secrets model.Secrets, applied catalog.State) bool {
	for name, secret := range secrets {
		if applied.Secrets[name] != secret {
			return true
		}
	}
	return false
}
