package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/larder-cache/larder/model"
)

// Expand substitutes the ${NAME} variables in address from the environment, and restores its
// literal password.
func (s *DefinitionStore) Expand(address string) (string, error) {
	return s.current.Load().Secrets.Expand(address, os.LookupEnv)
}

// secretsPath returns the path of the password file. It is separate so that the catalog can be
// backed up and shared without the passwords.
func (s *DefinitionStore) secretsPath() string {
	return filepath.Join(s.dir, "secrets", "passwords.json")
}

func (s *DefinitionStore) readSecrets() (model.Secrets, error) {
	secrets := model.Secrets{}
	if s.Shared() {
		return secrets, nil
	}
	text, err := os.ReadFile(s.secretsPath())
	if errors.Is(err, fs.ErrNotExist) {
		return secrets, nil
	}
	// The decoder's error would quote the file.
	if err == nil && json.Unmarshal(text, &secrets) != nil {
		err = fmt.Errorf("%s is damaged; remove it and apply the file again", s.secretsPath())
	}
	return secrets, err
}

// writeSecrets replaces the stored passwords with secrets, unless they equal stored.
func (s *DefinitionStore) writeSecrets(stored, secrets model.Secrets) error {
	if s.Shared() || maps.Equal(stored, secrets) {
		return nil
	}
	dir := filepath.Dir(s.secretsPath())
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("store passwords: %w", err)
	}
	file, err := os.OpenFile(s.secretsPath()+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return fmt.Errorf("store passwords: %w", err)
	}
	if err = errors.Join(json.NewEncoder(file).Encode(secrets), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), s.secretsPath())
	}
	if err != nil {
		return fmt.Errorf("store passwords: %w", err)
	}
	return nil
}

// restoreSecrets rolls back the passwords written for a failed update.
func (s *DefinitionStore) restoreSecrets(written model.Secrets) error {
	if s.Shared() {
		return nil
	}
	_ = s.mirror.writeMutex.Acquire(context.Background(), 1) // It fails only if its context is cancelled.
	defer s.mirror.writeMutex.Release(1)
	return s.writeSecrets(written, s.current.Load().Secrets)
}

// secretsInUse returns the secrets that a definition or a stored materialization refers to.
func (s *DefinitionStore) secretsInUse(rev *revision) model.Secrets {
	used := model.Secrets{}
	if len(rev.Secrets) == 0 {
		return used
	}
	addReferenced := func(text string) {
		for _, name := range model.SecretNames(text) {
			if secret, ok := rev.Secrets[name]; ok {
				used[name] = secret
			}
		}
	}
	for _, document := range rev.documents {
		addReferenced(string(document))
	}
	for _, stored := range s.materializations.list() {
		addReferenced(stored.Placement.Root + stored.Placement.Catalog)
	}
	return used
}
