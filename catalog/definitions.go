package catalog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/model"
)

// A DefinitionStore stores the definitions and the materializations of their caches, and serves
// both from memory.
type DefinitionStore struct {
	*database
	current          atomic.Pointer[revision]
	materializations materializationMirror
	mirror           mirror
}

// State holds all definitions, grouped by origin.
type State struct {
	File    *model.Definitions // as last applied; replace it, never mutate it
	Runtime model.RuntimeDefinitions
	Secrets model.Secrets
}

// A revision is an immutable State with the values derived from it.
type revision struct {
	State
	documents map[string][]byte // as stored, by origin
	merged    *model.Definitions
}

// Current returns the file's definitions merged with those created by commands and discovery.
// The result is read-only, and the pointer stays the same until a definition changes.
func (s *DefinitionStore) Current(context.Context) (*model.Definitions, error) {
	return s.current.Load().merged, nil
}

// State returns a copy of the current state.
func (s *DefinitionStore) State() State {
	current := s.current.Load()
	secrets := model.Secrets{}
	maps.Copy(secrets, current.Secrets)
	return State{File: current.File, Runtime: current.Runtime.Clone(), Secrets: secrets}
}

// SetFile replaces the file's definitions, without the other effects of apply.
func (s *DefinitionStore) SetFile(ctx context.Context, file *model.Definitions) error {
	return s.Update(ctx, func(s *State) error {
		s.File = file
		return nil
	})
}

// Update applies change to the state and stores the result, or nothing if change fails. Updates are
// serialized across all processes. change must be fast, must not write to the catalog, and is
// called again after a lost connection.
func (s *DefinitionStore) Update(ctx context.Context, change func(*State) error) error {
	var next *revision
	var cleanupErr error
	err := s.writeMirrored(ctx, func(tx *transaction) {
		if tx.fence(); tx.err != nil {
			return
		}
		previous := s.current.Load()
		if next, tx.err = s.buildNextRevision(previous, change); tx.err != nil {
			return
		}
		// New passwords are stored before anything refers to them, and old ones are deleted only
		// when nothing does.
		if tx.err = s.writeSecrets(previous.Secrets, next.Secrets); tx.err != nil {
			return
		}
		if maps.EqualFunc(previous.documents, next.documents, bytes.Equal) {
			next.merged = previous.merged
			return
		}
		for origin, body := range next.documents {
			tx.exec(`INSERT INTO definitions (origin, body) VALUES ($1, $2)
				ON CONFLICT (origin) DO UPDATE SET body = excluded.body WHERE definitions.body <> excluded.body`, origin, string(body))
		}
		s.markChanged(tx, allDefinitions)
	}, func() {
		written := next.Secrets
		next.Secrets = s.secretsInUse(next)
		s.current.Store(next)
		cleanupErr = s.writeSecrets(written, next.Secrets)
	})
	if err != nil && next != nil {
		return errors.Join(err, s.restoreSecrets(next.Secrets))
	}
	return errors.Join(err, cleanupErr)
}

func (s *DefinitionStore) buildNextRevision(previous *revision, change func(*State) error) (*revision, error) {
	state := s.State()
	if err := change(&state); err != nil {
		return nil, err
	}
	if state.File != previous.File {
		maps.Copy(state.Secrets, state.File.Secrets)
	}
	next, err := newRevision(state)
	if err == nil && updateExpiries(next.merged, state.Runtime.Expiries) {
		next, err = newRevision(state)
	}
	if err == nil && s.Shared() {
		err = next.checkShareable()
	}
	if err != nil {
		return nil, err
	}
	return next, nil
}

func newRevision(state State) (*revision, error) {
	file, fileErr := json.Marshal(state.File)
	runtimeDefined, runtimeDefinedErr := json.Marshal(state.Runtime)
	merged, mergeErr := state.File.WithRuntime(state.Runtime.Clone())
	documents := map[string][]byte{"file": file, "made": runtimeDefined}
	return &revision{State: state, documents: documents, merged: merged}, errors.Join(fileErr, runtimeDefinedErr, mergeErr)
}

// updateExpiries starts the timer of each uncache_after that is new or changed, and deletes the
// timers of removed ones. It reports whether it modified expiries.
func updateExpiries(defs *model.Definitions, expiries map[string]model.Expiry) bool {
	changed := false
	configured := map[string]bool{}
	for _, dataset := range defs.Cached() {
		after := dataset.Cache.UncacheAfter
		configured[dataset.Name] = after > 0
		if after > 0 && expiries[dataset.Name].After != after {
			expiries[dataset.Name], changed = model.Expiry{Since: time.Now().UTC(), After: after}, true
		}
	}
	for name := range expiries {
		if !configured[name] && !defs.Expired(name) {
			delete(expiries, name)
			changed = true
		}
	}
	return changed
}

// loadDefinitions reloads the stored definitions. It retains the in-memory revision if they are
// unchanged.
func (s *DefinitionStore) loadDefinitions(tx *transaction) {
	type document struct{ origin, body string }
	fields := func(d *document) []any { return []any{&d.origin, &d.body} }
	state := State{File: &model.Definitions{}}
	for _, stored := range queryRows(tx, fields, `SELECT origin, body FROM definitions`) {
		if stored.origin == "file" {
			tx.fail(json.Unmarshal([]byte(stored.body), state.File))
		} else {
			tx.fail(json.Unmarshal([]byte(stored.body), &state.Runtime))
		}
	}
	if tx.err != nil {
		return
	}
	if state.Secrets, tx.err = s.readSecrets(); tx.err != nil {
		return
	}
	loaded, err := newRevision(state)
	tx.fail(err)
	if previous := s.current.Load(); err == nil && (previous == nil || !maps.EqualFunc(previous.documents, loaded.documents, bytes.Equal)) {
		s.current.Store(loaded)
	}
}
