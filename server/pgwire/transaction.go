package pgwire

import (
	"slices"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/pg"
)

// The statuses of ReadyForQuery.
const (
	statusIdle   = 'I'
	statusActive = 'T'
	statusFailed = 'E'
)

// A transaction changes no data. It only scopes settings and portals.
type transaction struct {
	status       byte
	state        settingsState
	initialState settingsState
	savepoints   []savepoint
}

// settingsState holds the current settings and those that remain after a commit.
type settingsState struct{ current, afterCommit settingValues }

type savepoint struct {
	name  string
	state settingsState
}

// endTransaction commits or rolls back.
func (s *session) endTransaction(commit bool) {
	if commit {
		s.initialState = settingsState{s.state.afterCommit, s.state.afterCommit}
		for _, p := range s.portals {
			p.committed, p.savepoints = p.withHold, 0
		}
	}
	s.status, s.state, s.savepoints = statusIdle, s.initialState, nil
	s.closePortals(false)
}

// checkAllowed rejects a statement that cannot run in a failed transaction.
func (s *session) checkAllowed(st *statement) error {
	if s.status != statusFailed {
		return nil
	}
	switch st.command.GetTransactionStmt().GetKind() {
	case ast.TransactionStmtKind_TRANS_STMT_COMMIT, ast.TransactionStmtKind_TRANS_STMT_ROLLBACK, ast.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		return nil
	}
	return pg.Errorf(failedTransaction, "current transaction is aborted, commands ignored until end of transaction block")
}

func (s *session) executeTransactionCommand(command *ast.TransactionStmt) (tag string, err error) {
	switch command.Kind {
	case ast.TransactionStmtKind_TRANS_STMT_BEGIN:
		return "BEGIN", s.beginTransaction(command.Options)
	case ast.TransactionStmtKind_TRANS_STMT_START:
		return "START TRANSACTION", s.beginTransaction(command.Options)
	case ast.TransactionStmtKind_TRANS_STMT_COMMIT:
		return s.commitOrRollback(s.status != statusFailed, command.Chain)
	case ast.TransactionStmtKind_TRANS_STMT_ROLLBACK:
		return s.commitOrRollback(false, command.Chain)
	case ast.TransactionStmtKind_TRANS_STMT_SAVEPOINT:
		return "SAVEPOINT", s.createSavepoint(command.SavepointName)
	case ast.TransactionStmtKind_TRANS_STMT_RELEASE:
		return "RELEASE", s.unwindSavepoint(command.SavepointName, false)
	case ast.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:
		return "ROLLBACK", s.unwindSavepoint(command.SavepointName, true)
	}
	return "", pg.Errorf(pg.NotSupported, "prepared transactions are not supported")
}

func (s *session) beginTransaction(options []*ast.Node) error {
	if s.status == statusActive {
		s.sendWarning(activeTransaction, "there is already a transaction in progress")
	}
	s.status = statusActive
	s.warnOnIsolationLevel(options)
	return nil
}

// warnOnIsolationLevel warns instead of failing, because many tools request a level that they do
// not need.
func (s *session) warnOnIsolationLevel(options []*ast.Node) {
	for _, option := range options {
		if level := option.GetDefElem().GetArg().GetAConst().GetSval().GetSval(); level == "repeatable read" || level == "serializable" {
			s.sendWarning(warning, "larder's transactions are read committed: each statement reads the latest version of a cache")
		}
	}
}

func (s *session) commitOrRollback(commit, chain bool) (tag string, err error) {
	if s.status == statusIdle {
		if chain {
			return "", transactionRequiredError("AND CHAIN")
		}
		s.sendWarning(noTransaction, "there is no transaction in progress")
	}
	if s.endTransaction(commit); chain {
		s.status = statusActive
	}
	if commit {
		return "COMMIT", nil
	}
	return "ROLLBACK", nil
}

func transactionRequiredError(commandName string) error {
	return pg.Errorf(noTransaction, "%s can only be used in transaction blocks", commandName)
}

func (s *session) createSavepoint(name string) error {
	switch {
	case s.status == statusIdle:
		return transactionRequiredError("SAVEPOINT")
	case len(s.savepoints) == maxSavepoints:
		return pg.Errorf(pg.TooLarge, "a transaction can have at most %d savepoints; release some", maxSavepoints)
	}
	s.savepoints = append(s.savepoints, savepoint{name, s.state})
	return nil
}

// unwindSavepoint releases the savepoint name, or rolls back to it if rollback is true.
func (s *session) unwindSavepoint(name string, rollback bool) error {
	if s.status == statusIdle {
		return transactionRequiredError("a savepoint")
	}
	for i, saved := range slices.Backward(s.savepoints) {
		if saved.name != name {
			continue
		}
		for name, p := range s.portals {
			if rollback && p.savepoints > i {
				s.closePortal(name)
			}
			p.savepoints = min(p.savepoints, i)
		}
		if s.savepoints = s.savepoints[:i]; rollback {
			s.status, s.state, s.savepoints = statusActive, saved.state, append(s.savepoints, saved)
		}
		return nil
	}
	return pg.Errorf(unknownSavepoint, "savepoint %q does not exist", name)
}
