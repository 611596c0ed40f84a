package statements

import (
	"context"
	"time"

	"github.com/larder-cache/larder/coordinator/policy"
	"github.com/larder-cache/larder/model"
)

var policyColumns = []column[policy.Entry]{
	textColumn("table_type", func(p policy.Entry) model.TableType { return p.Type }),
	textColumn("storage", func(p policy.Entry) model.Tier { return p.Cache.Tier }),
	int64Column("baseline_scan", func(p policy.Entry) int64 { return p.Scans }),
	textColumn("schedule", func(p policy.Entry) model.Schedule { return p.Cache.Schedule }),
	textColumn("max_staleness", func(p policy.Entry) string {
		if p.Cache.MaxStaleness == 0 {
			return ""
		}
		return p.Cache.MaxStaleness.String()
	}),
	timestampColumn("since", func(p policy.Entry) *time.Time { return &p.Since }),
}

func (sc statementCall) updatePolicy(ctx context.Context) ([]policy.Entry, error) {
	entry, err := sc.Policies.Update(ctx, sc.principal, policy.UpdateRequest{Type: sc.Type, Scans: sc.Scans, Tier: sc.Tier, Settings: sc.Options.Settings()})
	return []policy.Entry{entry}, err
}

func (sc statementCall) deletePolicy(ctx context.Context) ([]policy.Entry, error) {
	return sc.Policies.Delete(ctx, sc.principal, sc.Type)
}

func (sc statementCall) showPolicy(ctx context.Context) ([]policy.Entry, error) {
	return sc.Policies.List(ctx, sc.principal)
}
