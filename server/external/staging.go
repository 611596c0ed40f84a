package external

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
)

// StagingMarker is the only permanent file in staging. The files of runs are in the sibling
// directory runs/.
const StagingMarker = "_larder_staging.json"

// Staging is a bucket prefix or directory that every process of an installation can access.
type Staging struct {
	Installation string `json:"installation"`
	// ID distinguishes it from a directory with the same path on another machine.
	ID string `json:"id"`
	// Salt is one of the two inputs from which a fleet's token is derived. The other is in the
	// catalog.
	Salt string `json:"salt"`

	// Runs is the location of the files of runs.
	Runs string `json:"-"`
}

// OpenStaging marks location as owned by installation, and fails if another installation owns it.
func OpenStaging(ctx context.Context, location, installation string) (Staging, error) {
	root, err := stagingRoot(location)
	if err != nil {
		return Staging{}, fmt.Errorf("--staging: %w", err)
	}
	staging := Staging{Runs: objects.Join(root, "runs")}
	text, err := readOrCreateMarker(ctx, objects.Join(root, StagingMarker), Staging{Installation: installation, ID: rand.Text(), Salt: rand.Text()})
	switch {
	case err != nil:
	case json.Unmarshal(text, &staging) != nil || staging.Salt == "":
		err = fmt.Errorf("%s is damaged; stop every larder that uses it, and delete it", StagingMarker)
	case staging.Installation != installation:
		err = fmt.Errorf("it belongs to another larder installation, %s; name another prefix. If that installation no longer exists, delete %s",
			staging.Installation, StagingMarker)
	}
	if err != nil {
		return staging, fmt.Errorf("staging %s: %w", model.Redact(objects.StripOptions(root)), err)
	}
	return staging, nil
}

func stagingRoot(location string) (string, error) {
	location, err := (model.Secrets{}).Expand(location, os.LookupEnv)
	if err != nil {
		return "", err
	}
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return model.ResolveLakeRoot(location, dir)
}

func readOrCreateMarker(ctx context.Context, location string, marker Staging) ([]byte, error) {
	text, err := objects.ReadFile(ctx, location)
	if !errors.Is(err, fs.ErrNotExist) {
		return text, err
	}
	text, _ = json.Marshal(marker) // Marshaling strings cannot fail.
	if err := objects.PutIfAbsent(ctx, location, text); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return objects.ReadFile(ctx, location)
}
