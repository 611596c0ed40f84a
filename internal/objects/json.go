package objects

import (
	"context"
	"encoding/json"
)

// SaveJSON writes value as JSON with WriteUnsynced. It is for files whose loss only causes repeated
// work.
func SaveJSON[T any](ctx context.Context, location string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return WriteUnsynced(ctx, location, data)
}

// LoadJSON decodes the file at location, or returns fs.ErrNotExist.
func LoadJSON[T any](ctx context.Context, location string) (value T, err error) {
	data, err := ReadFile(ctx, location)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}
