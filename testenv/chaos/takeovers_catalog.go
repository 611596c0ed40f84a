package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"

	"github.com/larder-cache/larder/testenv/fleet"
)

// leaseAuditSQL records which process owns each lease, and which one deleted it after it expired.
// The catalog stores only a random owner id. Each process connects with its name as
// application_name.
const leaseAuditSQL = `
create table public.lease_audit (holder text primary key, process text, expired_by text);
create function public.audit_lease() returns trigger language plpgsql as $$ begin
	if tg_op <> 'DELETE' then
		insert into public.lease_audit values (new.holder, current_setting('application_name'))
			on conflict (holder) do update set expired_by = null;
	elsif old.expires_at < extract(epoch from clock_timestamp()) * 1e6 then
		update public.lease_audit set expired_by = current_setting('application_name') where holder = old.holder;
	end if;
	return null;
end $$;
create trigger audit after insert or update or delete on larder_catalog.leases for each row execute function public.audit_lease()`

// queryCatalogRow returns the first row of a query, or an error with missingMessage.
func (t *chaosRun) queryCatalogRow(ctx context.Context, missingMessage, format string, args ...any) ([]string, error) {
	rows, err := queryServer(ctx, t.Catalog, fmt.Sprintf(format, args...))
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errors.New(missingMessage)
	}
	return rows[0], nil
}

// findLease finds the lease through which l holds slots of name. Its check requires that another
// process deleted the lease after it expired, and that another process holds slots of name.
func (t *chaosRun) findLease(ctx context.Context, l *fleet.Larder, name string) (func() error, error) {
	const owners = `select holder from larder_catalog.leases join public.lease_audit using (holder) where name = '%s' and held > 0 and process `
	owner, err := t.queryCatalogRow(ctx, "it does not hold the lease "+name, owners+`= '%s'`, name, l.Name)
	if err != nil {
		return nil, err
	}
	return func() error {
		_, expiryErr := t.queryCatalogRow(ctx, "the lease has not expired",
			`select holder from public.lease_audit where holder = '%s' and expired_by <> process`, owner[0])
		_, ownerErr := t.queryCatalogRow(ctx, "no other process holds the lease", owners+`<> '%s'`, name, l.Name)
		return errors.Join(expiryErr, ownerErr)
	}, nil
}

func (t *chaosRun) findSourceLease(ctx context.Context, l *fleet.Larder) (func() error, error) {
	return t.findLease(ctx, l, "source shop")
}

// findBackgroundLock also requires the new owner to run the services: it must publish the event
// of a run that ended after l was frozen.
func (t *chaosRun) findBackgroundLock(ctx context.Context, l *fleet.Larder) (func() error, error) {
	checkLease, err := t.findLease(ctx, l, "lock sweep")
	if err != nil {
		return nil, err
	}
	frozenAt := time.Now().UnixMicro()
	return func() error {
		_, err := t.queryCatalogRow(ctx, "no run that ended during the freeze has had its event published",
			`select id from larder_catalog.runs where finished_at > %d and id not in (select id from larder_catalog.outbox)`, frozenAt)
		return errors.Join(checkLease(), err)
	}, nil
}

// findIdleTransaction finds a catalog transaction of l that blocks one of another process. Its
// check requires that PostgreSQL ended the former by timeout, and that the latter has continued.
func (t *chaosRun) findIdleTransaction(ctx context.Context, l *fleet.Larder) (func() error, error) {
	blocked, err := t.queryCatalogRow(ctx, "it has no idle transaction that blocks another process", `
		select owner.pid, waiter.pid, waiter.query_start from pg_stat_activity owner, pg_stat_activity waiter
		where owner.application_name = '%s' and owner.state = 'idle in transaction'
			and waiter.application_name <> owner.application_name and owner.pid = any(pg_blocking_pids(waiter.pid))`, l.Name)
	if err != nil {
		return nil, err
	}
	ownerPID, waiterPID, waitStart := blocked[0], blocked[1], blocked[2]
	termination := regexp.MustCompile(`\[` + ownerPID + `\] FATAL: +terminating connection due to idle-in-transaction timeout`)
	return func() error {
		log, err := os.ReadFile(t.Catalog.LogPath())
		if err == nil && !termination.Match(log) {
			err = fmt.Errorf("PostgreSQL has not terminated backend %s", ownerPID)
		}
		return errors.Join(err, checkNoRows(ctx, t.Catalog, "statements are still blocked", fmt.Sprintf(
			`select query from pg_stat_activity where pid = %s and query_start = '%s' and wait_event_type = 'Lock'`, waiterPID, waitStart)))
	}, nil
}
