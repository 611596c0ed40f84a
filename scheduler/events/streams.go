package events

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// errCodeMaxBytesRequired is returned by an account that has max_bytes_required.
	errCodeMaxBytesRequired jetstream.ErrorCode = 10113
	defaultMaxBytes                             = 256 << 20
)

// EnsureStream returns the stream called config.Name, and creates it if it does not exist. It does
// not modify an existing stream. If the account requires MaxBytes, it chooses a value that fits the
// account's limits.
func EnsureStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	// The server validates config before it checks whether the name is in use.
	stream, err := js.Stream(ctx, config.Name)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return stream, err
	}
	stream, err = js.CreateStream(ctx, config)
	if apiErr, ok := errors.AsType[*jetstream.APIError](err); ok && apiErr.ErrorCode == errCodeMaxBytesRequired {
		if config.MaxBytes, err = chooseMaxBytes(ctx, js); err == nil {
			stream, err = js.CreateStream(ctx, config)
		}
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another process has just created it
		return js.Stream(ctx, config.Name)
	}
	return stream, err
}

// chooseMaxBytes returns at most a quarter of the account's unreserved storage, since the server
// reserves all of a stream's MaxBytes.
func chooseMaxBytes(ctx context.Context, js jetstream.JetStream) (int64, error) {
	account, err := js.AccountInfo(ctx)
	if err != nil {
		return 0, err
	}
	tier, isTiered := account.Tiers["R1"] // the limits of streams with one replica
	if !isTiered {
		tier = account.Tier
	}
	maxBytes := int64(defaultMaxBytes)
	if tier.Limits.StoreMaxStreamBytes > 0 {
		maxBytes = min(maxBytes, tier.Limits.StoreMaxStreamBytes)
	}
	if tier.Limits.MaxStore > 0 {
		maxBytes = min(maxBytes, (tier.Limits.MaxStore-int64(tier.ReservedStore))/4)
	}
	return max(maxBytes, 1), nil
}
