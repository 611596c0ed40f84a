package catalog

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/model"
)

// A NotShareableError rejects definitions that would store something in one data directory, which a
// fleet's other processes cannot access.
type NotShareableError struct{ message string }

func (e NotShareableError) Error() string { return e.message }

// CheckShareable returns a NotShareableError if the catalog is shared and state is invalid for a
// fleet.
func (s *DefinitionStore) CheckShareable(state State) error {
	if !s.Shared() {
		return nil
	}
	rev, err := newRevision(state)
	if err != nil {
		return err
	}
	return rev.checkShareable()
}

func (rev *revision) checkShareable() error {
	if keys := slices.Concat(keysWithSecrets(nil, rev.documents["file"]), keysWithSecrets(nil, rev.documents["made"])); len(keys) > 0 {
		return NotShareableError{strings.Join(keys, ", ") +
			": a fleet stores no typed password or token; write ${NAME} in its place, and set NAME for every larder that needs it"}
	}
	for _, dataset := range rev.merged.Cached() {
		if err := checkLakeShared(dataset.Name, dataset.Placement); err != nil {
			return err
		}
	}
	return nil
}

func checkLakeShared(dataset string, p model.Placement) error {
	if p.Tier == model.Lake && p.Root == "" {
		return NotShareableError{dataset + ": its lake is in one data directory, which the rest of a fleet cannot reach; " +
			"set storage.lake to a bucket, or to a directory that every machine mounts"}
	}
	return nil
}

func keysWithSecrets(path []string, value json.RawMessage) (keys []string) {
	if len(model.SecretNames(string(value))) == 0 {
		return nil
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		return []string{strings.Join(path, ".")}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		keys = append(keys, keysWithSecrets(append(slices.Clip(path), name), members[name])...)
	}
	return keys
}
