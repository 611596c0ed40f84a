package datadir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/larder-cache/larder/internal/objects"
)

// externalServicesFile exists while the directory's server uses external services.
const externalServicesFile = "joined.json"

// ExternalServices records which external services the directory's last server used. It contains no
// addresses.
type ExternalServices struct {
	Flags []string `json:"flags"`
	// Fleet is the ID of the installation whose shared catalog describes the directory's caches.
	Fleet string `json:"fleet,omitempty"`
}

// ReadExternalServices returns the zero value if the last server used only embedded services.
func (d Dir) ReadExternalServices() (services ExternalServices, err error) {
	text, err := os.ReadFile(d.Path(externalServicesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return services, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &services)
	}
	if err != nil {
		return services, fmt.Errorf("%s: %w", d.Path(externalServicesFile), err)
	}
	return services, nil
}

// WriteExternalServices records the external services that the server uses, or removes the record
// if there are none.
func (d Dir) WriteExternalServices(ctx context.Context, services ExternalServices) error {
	if len(services.Flags) == 0 {
		return objects.Remove(ctx, d.Path(externalServicesFile))
	}
	text, _ := json.Marshal(services) // Marshaling strings cannot fail.
	return objects.WriteFile(ctx, d.Path(externalServicesFile), text)
}
