-- A fork is a draft, which nothing lists or finds, until it is whole.
ALTER TABLE conversations ADD COLUMN is_draft INTEGER NOT NULL DEFAULT 0;
CREATE INDEX drafts ON conversations (is_draft) WHERE is_draft;

-- Digests of the global pins that the owner removed, so that an import does not bring them back.
CREATE TABLE removed_pins (digest BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;

-- The ledger.

-- Where a profile stood in the config when it spent, so that no later edit gives the money back.
CREATE TABLE scopes (key INTEGER PRIMARY KEY, body TEXT NOT NULL UNIQUE) STRICT;
INSERT INTO scopes VALUES (0, '{}');
ALTER TABLE holds ADD COLUMN scope INTEGER NOT NULL DEFAULT 0;

DROP TRIGGER hold_taken;
DROP TRIGGER hold_ended;
DROP TRIGGER hold_resolved;
ALTER TABLE totals RENAME TO old_totals;
CREATE TABLE totals (
    day TEXT NOT NULL,
    profile TEXT NOT NULL,
    scope INTEGER NOT NULL,
    spent INTEGER NOT NULL DEFAULT 0 CHECK (spent >= 0),
    held INTEGER NOT NULL DEFAULT 0 CHECK (held >= 0),
    unresolved INTEGER NOT NULL DEFAULT 0 CHECK (unresolved >= 0),
    PRIMARY KEY (day, profile, scope)
) STRICT, WITHOUT ROWID;
INSERT INTO totals SELECT day, profile, 0, spent, held, unresolved FROM old_totals;
DROP TABLE old_totals;

CREATE TRIGGER hold_taken AFTER INSERT ON holds BEGIN
    INSERT INTO totals (day, profile, scope, held) VALUES (new.day, new.profile, new.scope, new.micros)
    ON CONFLICT DO UPDATE SET held = held + new.micros;
END;

CREATE TRIGGER hold_ended AFTER INSERT ON entries WHEN new.step = 1 BEGIN
    UPDATE totals SET
        held = held - holds.micros,
        spent = spent + new.charged_micros,
        unresolved = unresolved + iif(new.kind = 'unresolved', holds.micros, 0)
    FROM holds WHERE holds.key = new.hold
    AND totals.day = holds.day AND totals.profile = holds.profile AND totals.scope = holds.scope;
    INSERT INTO unresolved_holds SELECT new.hold WHERE new.kind = 'unresolved';
END;

CREATE TRIGGER hold_resolved AFTER INSERT ON entries WHEN new.step = 2 BEGIN
    SELECT raise(ABORT, 'only an unresolved hold can be resolved')
    WHERE new.hold NOT IN (SELECT hold FROM unresolved_holds);
    UPDATE totals SET unresolved = unresolved - holds.micros, spent = spent + new.charged_micros
    FROM holds WHERE holds.key = new.hold
    AND totals.day = holds.day AND totals.profile = holds.profile AND totals.scope = holds.scope;
    DELETE FROM unresolved_holds WHERE hold = new.hold;
END;

-- The most that a model cost beyond its listed prices, by day. Later holds are at least this.
CREATE TABLE overruns (
    host TEXT NOT NULL,
    model TEXT NOT NULL,
    prices BLOB NOT NULL,
    day TEXT NOT NULL,
    micros INTEGER NOT NULL,
    PRIMARY KEY (host, model, prices, day)
) STRICT, WITHOUT ROWID;

-- `carries` lists the days whose spending also counts on another, because the clock was set back.
ALTER TABLE budget_day RENAME COLUMN set_back_on TO carries;
UPDATE budget_day SET carries = iif(
    carries = '0001-01-01', '[]', json_array(json_array(carries, carries, '9999-12-31'))
);
