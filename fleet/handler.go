package fleet

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

var errNotPrimary = sources.Outage{Awaitable: true, Cause: errors.New("another server has become the primary")}

// HandleCall executes a request from another process and returns the encoded response.
func (p *Process) HandleCall(ctx context.Context, text json.RawMessage) (json.RawMessage, error) {
	var req request
	if err := json.Unmarshal(text, &req); err != nil {
		return nil, fault.Permanent(err)
	}
	tier, err := p.openLocalTier(ctx, req.Placement)
	if err != nil {
		return nil, err
	}
	var resp response
	switch {
	case req.Method == methodCompare:
		resp.Head, err = tier.Head(ctx, req.Table)
	case req.Method == methodApply:
		err = tier.applyChange(ctx, req)
	case !p.primary.Load():
		err = errNotPrimary
	default:
		resp.Head, err = primaryTier{tier}.handleRequest(ctx, req)
	}
	if err := resp.encodeError(err); err != nil {
		return nil, err
	}
	return json.Marshal(resp)
}

func (t primaryTier) handleRequest(ctx context.Context, req request) (head tiers.Head, err error) {
	switch req.Method {
	case methodHead:
		return t.Head(ctx, req.Table)
	case methodClaim:
		return t.Claim(ctx, req.Table)
	case methodMaintain:
		return t.Maintain(ctx, req.Table)
	case methodDrop:
		return head, t.Drop(ctx, req.Table, req.Head)
	case methodCommit:
		change, err := objects.LoadJSON[tiers.Change](ctx, req.PayloadDir.manifestPath())
		if err != nil {
			return head, err
		}
		return t.Commit(ctx, req.Table, change)
	case methodScan:
		scan, err := objects.LoadJSON[tiers.Scan](ctx, req.PayloadDir.manifestPath())
		if err != nil {
			return head, err
		}
		for {
			head, err := t.export(ctx, req.Table, scan, req.PayloadDir)
			if _, stale := errors.AsType[*tiers.StaleVersionError](err); !stale || scan.Version != (tiers.VersionID{}) {
				return head, err
			}
			// A commit overlapped the export, and the caller accepts the new version.
		}
	}
	return head, fault.Permanentf("this server cannot %s a cache; upgrade it", req.Method)
}

// export writes the scanned rows to payload, with the change that loads them into another table. It
// returns the head that it opened.
func (t primaryTier) export(ctx context.Context, table tiers.Table, scan tiers.Scan, payload payloadDir) (tiers.Head, error) {
	rows, err := t.Scan(ctx, table, scan)
	if err != nil {
		return tiers.Head{}, err
	}
	defer rows.Close()
	if !scan.Filter.IsZero() {
		rows.SQL = "(select * from " + rows.SQL + " where " + engine.FilterSQL(scan.Filter, rows.Schema) + ")"
	}
	change, err := tiers.ExportVersion(ctx, t.process.config.Backends.Serving, rows, parts.Target{Dir: string(payload), Schema: rows.Schema})
	if err != nil {
		return tiers.Head{}, err
	}
	return rows.Head, objects.SaveJSON(ctx, payload.manifestPath(), change)
}
