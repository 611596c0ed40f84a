package pgwire

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

// executeCommand executes a session-level statement.
func (s *session) executeCommand(ctx context.Context, p *portal) (tag string, err error) {
	switch node := p.command.Node.(type) {
	case *ast.Node_TransactionStmt:
		return s.executeTransactionCommand(node.TransactionStmt)
	case *ast.Node_VariableSetStmt:
		return s.executeSet(node.VariableSetStmt)
	case *ast.Node_VariableShowStmt:
		return "SHOW", s.executeShow(node.VariableShowStmt.Name, p)
	case *ast.Node_DeclareCursorStmt:
		return "DECLARE CURSOR", s.declareCursor(ctx, node.DeclareCursorStmt, p)
	case *ast.Node_FetchStmt:
		return s.executeFetch(ctx, node.FetchStmt, p)
	case *ast.Node_ClosePortalStmt:
		name := node.ClosePortalStmt.Portalname
		if name == "" {
			s.closePortals(true)
			return "CLOSE CURSOR ALL", nil
		}
		_, err = s.lookupPortal(name)
		s.closePortal(name)
		return "CLOSE CURSOR", err
	case *ast.Node_DeallocateStmt:
		name := node.DeallocateStmt.Name
		if name == "" {
			s.deallocateAll()
			return "DEALLOCATE ALL", nil
		}
		_, err = s.lookupStatement(name)
		s.deallocate(name)
		return "DEALLOCATE", err
	case *ast.Node_DiscardStmt:
		return s.executeDiscard(node.DiscardStmt.Target)
	case *ast.Node_UnlistenStmt:
		return "UNLISTEN", nil // connection pools send it; LISTEN is not supported
	}
	return "", pg.Errorf(pg.NotSupported, "this statement is not supported")
}

func (s *session) deallocateAll() {
	for name := range s.statements {
		if name != "" {
			s.deallocate(name)
		}
	}
}

func (s *session) executeDiscard(target ast.DiscardMode) (tag string, err error) {
	if target == ast.DiscardMode_DISCARD_ALL {
		if s.status != statusIdle {
			return "", pg.Errorf(activeTransaction, "DISCARD ALL cannot run inside a transaction block")
		}
		s.state = settingsState{s.initial, s.initial}
		s.deallocateAll()
		s.closePortals(true)
	}
	return strings.ReplaceAll(target.String(), "_", " "), nil
}

func (s *session) executeSet(command *ast.VariableSetStmt) (tag string, err error) {
	tag, key := "SET", strings.ToLower(command.Name)
	change := func(v settingValues) (settingValues, error) { return v.reset(key, s.initial) }
	switch command.Kind {
	case ast.VariableSetKind_VAR_SET_MULTI: // transaction modes
		s.warnOnIsolationLevel(command.Args)
		return tag, nil
	case ast.VariableSetKind_VAR_RESET_ALL:
		tag, change = "RESET", func(settingValues) (settingValues, error) { return s.initial, nil }
	case ast.VariableSetKind_VAR_RESET:
		tag = "RESET"
	case ast.VariableSetKind_VAR_SET_VALUE:
		change = func(v settingValues) (settingValues, error) { return v.with(key, settingText(command.Args)) }
	case ast.VariableSetKind_VAR_SET_CURRENT:
		change = func(v settingValues) (settingValues, error) { return v.with(key, s.state.current.get(key)) }
	}
	next := s.state
	if next.current, err = change(next.current); err == nil && !command.IsLocal {
		next.afterCommit, err = change(next.afterCommit)
	}
	if err == nil {
		s.state = next
	}
	return tag, err
}

func settingText(args []*ast.Node) string {
	words := make([]string, len(args))
	for i, arg := range args {
		switch value := arg.GetAConst(); {
		case value.GetIval() != nil:
			words[i] = strconv.Itoa(int(value.GetIval().Ival))
		case value == nil:
			words[i] = "an interval"
		default:
			words[i] = value.GetSval().GetSval() + value.GetFval().GetFval()
		}
	}
	return strings.Join(words, ", ")
}

func showColumns(name string) []query.Column {
	text := pg.Type{Kind: pg.Text}
	if name == "all" {
		return []query.Column{{Name: "name", Type: text}, {Name: "setting", Type: text}, {Name: "description", Type: text}}
	}
	return []query.Column{{Name: settingName(strings.ToLower(name)), Type: text}}
}

func (s *session) executeShow(name string, output *portal) error {
	key := strings.ToLower(name)
	rows := [][][]byte{{[]byte(s.state.current.get(key))}}
	if _, set := s.state.current[key]; name == "all" {
		rows = nil
		for _, key := range slices.Sorted(maps.Keys(settings)) {
			rows = append(rows, [][]byte{[]byte(settingName(key)), []byte(s.state.current.get(key)), {}})
		}
	} else if settings[key].name == "" && !set {
		return unknownSettingError(key)
	}
	if output.sendDescription {
		s.send(rowDescription(showColumns(name), nil))
	}
	for _, row := range rows {
		s.send(&pgproto3.DataRow{Values: row})
	}
	return nil
}

// The options of DECLARE, as PostgreSQL's parser sets them.
const (
	binaryCursor   = 0x1
	withHoldCursor = 0x20
)

func (s *session) declareCursor(ctx context.Context, command *ast.DeclareCursorStmt, p *portal) error {
	cursor := &portal{statement: &statement{query: p.query}, values: p.values, withHold: command.Options&withHoldCursor != 0}
	if command.Options&binaryCursor != 0 {
		cursor.formats = formats{pgproto3.BinaryFormat}
	}
	if s.status == statusIdle && !cursor.withHold {
		return transactionRequiredError("DECLARE CURSOR")
	}
	if err := s.addPortal(command.Portalname, cursor); err != nil {
		return err
	}
	_, err := s.fetchRows(ctx, cursor, 0, nil)
	if err != nil {
		s.closePortal(command.Portalname)
	}
	return err
}

func (s *session) executeFetch(ctx context.Context, command *ast.FetchStmt, output *portal) (tag string, err error) {
	cursor, err := s.lookupPortal(command.Portalname)
	if err != nil {
		return "", err
	}
	if command.Direction != ast.FetchDirection_FETCH_FORWARD || command.HowMany <= 0 || cursor.command != nil {
		return "", pg.Errorf(pg.NotAvailable, "cursor can only scan forward")
	}
	if tag = "FETCH "; command.Ismove {
		tag, output = "MOVE ", nil
	} else if output.sendDescription {
		output.formats = cursor.formats
	}
	rowCount, err := s.fetchRows(ctx, cursor, command.HowMany, output)
	if err != nil {
		s.closePortal(command.Portalname)
	}
	return tag + strconv.FormatInt(rowCount, 10), err
}
