package pgwire

import (
	"bytes"
	"context"
	"slices"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"
	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/server/pgwire/binary"
)

// A statement is a query or a command. An empty statement has neither.
type statement struct {
	query   string
	command *ast.Node
	size    int

	declared []query.Param // the types that the client declared
	params   []uint32      // the declared types, completed by those inferred from the query
	columns  []query.Column
	// described reports that a client may depend on columns.
	described bool
}

func (s *session) newStatement(text string) (*statement, error) {
	command, sql, err := parseCommand(text)
	if err != nil {
		return nil, err
	}
	st := &statement{query: sql, command: command, size: len(text)}
	return st, s.checkAllowed(st)
}

func (s *session) handleParse(ctx context.Context, message *pgproto3.Parse) error {
	if message.Name == "" {
		s.deallocate("")
	}
	switch {
	case s.statements[message.Name] != nil:
		return pg.Errorf(duplicateStatement, "prepared statement %q already exists", message.Name)
	case message.Name != "" && (len(s.statements) >= maxStatements || s.preparedBytes > maxPreparedBytes):
		return pg.Errorf(pg.TooLarge, "a connection can have at most %d prepared statements, of %d MiB in total; close some", maxStatements, maxPreparedBytes>>20)
	}
	statementTexts, err := splitStatements(message.Query)
	st := &statement{}
	switch {
	case err != nil:
		return err
	case len(statementTexts) > 1:
		return pg.Errorf(pg.Syntax, "cannot insert multiple commands into a prepared statement")
	case len(statementTexts) == 1:
		if st, err = s.newStatement(statementTexts[0].text); err == nil {
			err = s.resolveTypes(ctx, st, message.ParameterOIDs)
		}
		if err != nil {
			return statementTexts[0].adjustErrorPosition(message.Query, err)
		}
	}
	st.size = len(message.Name) + len(message.Query) + 64*(len(st.params)+len(st.columns))
	s.statements[message.Name] = st
	s.preparedBytes += st.size
	s.send(&pgproto3.ParseComplete{})
	return nil
}

// resolveTypes determines the types of a statement's parameters and columns.
func (s *session) resolveTypes(ctx context.Context, st *statement, oids []uint32) error {
	st.params = slices.Clone(oids)
	for _, oid := range oids {
		t, _ := pg.TypeByOID(oid) // an unknown type is inferred from its use
		st.declared = append(st.declared, query.Param{Type: t})
	}
	if st.query == "" {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer s.enableCancellation(cancel)()
	request, err := s.buildRequest(ctx, st.query, st.declared)
	if err != nil {
		return err
	}
	description, err := s.server.Coordinator.SQL.Describe(ctx, s.principal, request)
	for i, t := range description.Params {
		if i == len(st.params) {
			st.params, st.declared = append(st.params, 0), append(st.declared, query.Param{})
		}
		if st.params[i] == 0 || st.params[i] == unknownOID {
			st.params[i] = t.OID()
		}
	}
	st.columns, st.described = description.Columns, st.command == nil
	return err
}

const unknownOID = 705

func (s *session) lookupStatement(name string) (*statement, error) {
	if st := s.statements[name]; st != nil {
		return st, nil
	}
	return nil, pg.Errorf(unknownStatement, "prepared statement %q does not exist", name)
}

func (s *session) deallocate(name string) {
	if st := s.statements[name]; st != nil {
		s.preparedBytes -= st.size
		delete(s.statements, name)
	}
}

func (s *session) handleBind(message *pgproto3.Bind) error {
	st, err := s.lookupStatement(message.PreparedStatement)
	if err != nil {
		return err
	}
	if err := s.checkAllowed(st); err != nil {
		return err
	}
	if len(message.Parameters) != len(st.params) {
		return pg.Errorf(pg.ProtocolViolation, "bind message supplies %d parameters, but prepared statement %q requires %d",
			len(message.Parameters), message.PreparedStatement, len(st.params))
	}
	if err := formats(message.ParameterFormatCodes).check(len(st.params)); err != nil {
		return err
	}
	p := &portal{statement: st, formats: slices.Clone(message.ResultFormatCodes), values: slices.Clone(st.declared)}
	if columns, returnsRows := s.resultColumns(st); returnsRows {
		if err := p.formats.check(len(columns)); err != nil {
			return err
		}
	}
	for i, value := range message.Parameters {
		if p.values[i].Null = value == nil; value == nil {
			continue
		}
		if formats(message.ParameterFormatCodes).binary(i) {
			if value, err = binary.DecodeText(value, st.params[i]); err != nil {
				return pg.Errorf(pg.Code(err), "parameter $%d: %v", i+1, err)
			}
		}
		if !utf8.Valid(value) || bytes.IndexByte(value, 0) >= 0 {
			return errNotUTF8
		}
		p.values[i].Text = string(value)
	}
	if message.DestinationPortal == "" {
		s.closePortal("")
	}
	if err := s.addPortal(message.DestinationPortal, p); err != nil {
		return err
	}
	s.send(&pgproto3.BindComplete{})
	return nil
}

func (s *session) handleDescribe(message *pgproto3.Describe) error {
	var st *statement
	var resultFormats formats
	if message.ObjectType == 'P' {
		p, err := s.lookupPortal(message.Name)
		if err != nil {
			return err
		}
		st, resultFormats = p.statement, p.formats
	} else {
		var err error
		if st, err = s.lookupStatement(message.Name); err != nil {
			return err
		}
		s.send(&pgproto3.ParameterDescription{ParameterOIDs: st.params})
	}
	if columns, returnsRows := s.resultColumns(st); returnsRows {
		s.send(rowDescription(columns, resultFormats))
	} else {
		s.send(&pgproto3.NoData{})
	}
	return nil
}

// resultColumns returns a statement's columns and whether it returns rows.
func (s *session) resultColumns(st *statement) ([]query.Column, bool) {
	if show := st.command.GetVariableShowStmt(); show != nil {
		return showColumns(show.Name), true
	}
	if fetch := st.command.GetFetchStmt(); fetch != nil && !fetch.Ismove && s.portals[fetch.Portalname] != nil {
		st = s.portals[fetch.Portalname].statement
	}
	return st.columns, st.described
}

func (s *session) handleExecute(ctx context.Context, message *pgproto3.Execute) error {
	p, err := s.lookupPortal(message.Portal)
	if err != nil {
		return err
	}
	if err := s.checkAllowed(p.statement); err != nil {
		return err
	}
	if err = s.runPortal(ctx, p, int64(int32(message.MaxRows))); err != nil {
		s.closePortal(message.Portal)
	}
	return err
}

func (s *session) handleClose(message *pgproto3.Close) {
	if message.ObjectType == 'P' {
		s.closePortal(message.Name)
	} else {
		s.deallocate(message.Name)
	}
	s.send(&pgproto3.CloseComplete{})
}
