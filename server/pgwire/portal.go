package pgwire

import (
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

// A portal is a statement with bound parameters and, once started, its remaining rows. A cursor is
// also a portal.
type portal struct {
	*statement
	values  []query.Param
	formats formats
	// sendDescription sends a RowDescription before the rows, as a simple query does.
	sendDescription bool
	// withHold preserves a cursor after its transaction commits.
	withHold, committed bool
	savepoints          int // the number of savepoints when the portal was created

	rows   *query.Rows
	cancel context.CancelCauseFunc
	ended  bool
}

func (p *portal) close() {
	if p.rows != nil {
		p.rows.Close()
	}
	if p.cancel != nil {
		p.cancel(nil)
	}
	p.rows, p.ended = nil, true
}

func (s *session) lookupPortal(name string) (*portal, error) {
	if p := s.portals[name]; p != nil {
		return p, nil
	}
	return nil, pg.Errorf(unknownPortal, "portal or cursor %q does not exist", name)
}

func (s *session) addPortal(name string, p *portal) error {
	switch {
	case s.portals[name] != nil:
		return pg.Errorf(duplicatePortal, "portal or cursor %q already exists", name)
	case name != "" && len(s.portals) >= maxPortals:
		return pg.Errorf(pg.TooLarge, "a connection can have at most %d portals and cursors open; close some", maxPortals)
	}
	p.savepoints, s.portals[name] = len(s.savepoints), p
	return nil
}

func (s *session) closePortal(name string) {
	if p := s.portals[name]; p != nil {
		p.close()
		delete(s.portals, name)
	}
}

// closePortals closes the portals that end with a transaction, or every portal if all is true.
func (s *session) closePortals(all bool) {
	for name, p := range s.portals {
		if all || !p.committed {
			s.closePortal(name)
		}
	}
}

func (s *session) hasOpenRows() bool {
	for _, p := range s.portals {
		if p.rows != nil {
			return true
		}
	}
	return false
}

// runPortal executes p. If limit is positive, it sends at most limit rows.
func (s *session) runPortal(ctx context.Context, p *portal, limit int64) error {
	switch {
	case p.command != nil:
		tag, err := s.executeCommand(ctx, p)
		if err == nil {
			s.sendCommandComplete(tag)
		}
		return err
	case p.query == "":
		s.send(&pgproto3.EmptyQueryResponse{})
		return nil
	case limit <= 0:
		limit = math.MaxInt64
	}
	sent, err := s.fetchRows(ctx, p, limit, p)
	switch {
	case err != nil:
	case p.ended:
		s.sendCommandComplete("SELECT " + strconv.FormatInt(sent, 10))
	default:
		s.send(&pgproto3.PortalSuspended{})
	}
	return err
}

func (s *session) sendCommandComplete(tag string) {
	s.send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
}

// fetchRows starts p's query if necessary and reads up to limit rows. It sends them in the formats
// of output, or discards them if output is nil.
func (s *session) fetchRows(ctx context.Context, p *portal, limit int64, output *portal) (rowCount int64, err error) {
	notStarted := p.cancel == nil
	if notStarted {
		ctx, p.cancel = context.WithCancelCause(ctx)
	}
	defer s.enableCancellation(p.cancel)()
	if notStarted {
		if err := s.startQuery(ctx, p); err != nil {
			return 0, err
		}
	}
	var encoders []encoder
	if output != nil {
		if err := output.formats.check(len(p.columns)); err != nil {
			return 0, err
		}
		if encoders = output.formats.encoders(p.columns); output.sendDescription {
			s.send(rowDescription(p.columns, output.formats))
		}
	}
	if output != nil && encoders == nil && limit == math.MaxInt64 && !p.ended {
		if rowCount, err = s.sendBlocks(p.rows); err != nil {
			return rowCount, err
		}
	}
	for ; rowCount < limit && !p.ended; rowCount++ {
		if !p.rows.Next() {
			err = p.rows.Err()
			p.close()
			return rowCount, err
		}
		if output != nil {
			if err := s.sendRow(p.rows.Values(), encoders); err != nil {
				return rowCount, err
			}
		}
	}
	return rowCount, nil
}

func (s *session) startQuery(ctx context.Context, p *portal) error {
	request, err := s.buildRequest(ctx, p.query, p.values)
	if err == nil {
		p.rows, err = s.server.Coordinator.SQL.Run(ctx, s.principal, request)
	}
	if err != nil {
		p.close()
		return err
	}
	sameColumn := func(a, b query.Column) bool { return a.Name == b.Name && a.Type.OID() == b.Type.OID() }
	switch {
	case !p.described:
		p.columns, p.described = p.rows.Columns, true
	case !slices.EqualFunc(p.columns, p.rows.Columns, sameColumn):
		p.close()
		return pg.Errorf(pg.NotSupported, stalePlanMessage)
	}
	return nil
}

// stalePlanMessage is PostgreSQL's own message, which makes drivers prepare the statement again.
const stalePlanMessage = "cached plan must not change result type"
