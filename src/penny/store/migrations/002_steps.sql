-- A turn becomes a journal of steps, and its texts become parts. The functions named from_1_* are in format_1.py.

ALTER TABLE turns RENAME TO old_turns;
DROP INDEX one_running_turn;
DROP TRIGGER outcomes_are_final;

-- Forked turns, and those from other programs, have no request id.
CREATE TABLE turns (
    key INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations,
    number INTEGER NOT NULL CHECK (number > 0),
    request_id TEXT UNIQUE,
    state INTEGER NOT NULL CHECK (state BETWEEN 1 AND 6), -- model.events.State; 1 is RUNNING
    replaced INTEGER NOT NULL,
    created_ms INTEGER NOT NULL,
    profile TEXT NOT NULL,
    model TEXT NOT NULL,
    -- For a retry, the number of the first attempt.
    first_attempt INTEGER,
    -- Sizes, so that texts are read only when they are needed. A blank answer counts as none.
    question_chars INTEGER NOT NULL,
    answer_chars INTEGER NOT NULL,
    reasoning_chars INTEGER NOT NULL,
    fingerprint BLOB,
    -- The first and last events, in MessagePack.
    accepted BLOB,
    outcome BLOB,
    -- Together, what it takes to rebuild the prompt.
    preamble INTEGER,
    recipe BLOB,
    json_schema TEXT NOT NULL,
    UNIQUE (conversation, number),
    CHECK ((state = 1) = (outcome IS NULL))
) STRICT;
CREATE UNIQUE INDEX one_running_turn ON turns (conversation) WHERE state = 1;
CREATE TRIGGER outcomes_are_final BEFORE UPDATE OF state, outcome ON turns WHEN old.state != 1
BEGIN SELECT raise(ABORT, 'a finished turn never changes'); END;

-- A step's key is its turn's << 20, plus its number, so a turn's steps are one range. So are its parts.
CREATE TABLE steps (
    key INTEGER PRIMARY KEY,
    action TEXT NOT NULL,
    hold INTEGER REFERENCES holds,
    -- NULL while it runs.
    outcome BLOB,
    -- The length of each delta that it streamed, in MessagePack.
    cuts BLOB NOT NULL DEFAULT x'90'
) STRICT;
CREATE TRIGGER steps_end_once BEFORE UPDATE ON steps WHEN old.outcome IS NOT NULL
BEGIN SELECT raise(ABORT, 'a finished step never changes'); END;

CREATE TABLE parts (
    key INTEGER PRIMARY KEY,
    -- The step that wrote it; 0 is the question.
    step INTEGER NOT NULL,
    kind TEXT NOT NULL,
    source TEXT NOT NULL,
    -- A long part takes several rows, and all but its first continue it.
    continues INTEGER NOT NULL,
    text TEXT NOT NULL
) STRICT;
-- The keys of turns whose parts are being written ahead of them, a few rows to a commit.
CREATE TABLE reserved_turns (key INTEGER PRIMARY KEY) STRICT;
CREATE TRIGGER parts_never_change BEFORE UPDATE ON parts BEGIN SELECT raise(ABORT, 'a part never changes'); END;

INSERT INTO turns SELECT
    key, conversation, number, request_id, state, replaced, created_ms, profile, model, first_attempt,
    from_1_chars(CAST(text AS BLOB)), from_1_answer_chars(CAST(answer AS BLOB)), from_1_chars(CAST(reasoning AS BLOB)),
    fingerprint, from_1_accepted(accepted), from_1_outcome(outcome), frame, recipe, json_schema
FROM old_turns;
INSERT INTO steps SELECT (old_turns.key << 20) + 1, 'call_model', hold, turns.outcome, cuts
FROM old_turns JOIN turns ON turns.key = old_turns.key;
-- In order of key, which fills each page.
INSERT INTO parts SELECT
    (old_turns.key << 20) + place.key, place.key > 0, iif(place.key = 1, 'reasoning', 'text'), '', 0,
    CASE place.key WHEN 0 THEN text WHEN 1 THEN reasoning ELSE answer END AS body
FROM old_turns CROSS JOIN json_each('[0, 1, 2]') AS place WHERE body != '';
DROP TABLE old_turns;

-- The deltas of running steps. They become parts when their step ends.
ALTER TABLE deltas RENAME TO old_deltas;
CREATE TABLE deltas (
    turn INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (turn, seq)
) STRICT, WITHOUT ROWID;
INSERT INTO deltas SELECT turn, seq, iif(is_reasoning, 'reasoning', 'text'), text FROM old_deltas;
DROP TABLE old_deltas;

ALTER TABLE frames RENAME TO preambles;
DROP INDEX frames_by_conversation;
CREATE INDEX preambles_by_conversation ON preambles (conversation);

-- The search index follows the turns: it holds this many whole, and this many passages of the next.
ALTER TABLE conversations ADD COLUMN indexed_turns INTEGER NOT NULL DEFAULT 0;
ALTER TABLE conversations ADD COLUMN indexed_passages INTEGER NOT NULL DEFAULT 0;
UPDATE conversations SET indexed_turns = turn_count - (last_state = 1);
CREATE INDEX unindexed ON conversations (key) WHERE indexed_turns < turn_count - (last_state = 1);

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
-- Stage 1 is how a hold ended. Stage 2 is how the owner closed an unresolved one.
ALTER TABLE entries RENAME COLUMN step TO stage;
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

CREATE TRIGGER hold_ended AFTER INSERT ON entries WHEN new.stage = 1 BEGIN
    UPDATE totals SET
        held = held - holds.micros,
        spent = spent + new.charged_micros,
        unresolved = unresolved + iif(new.kind = 'unresolved', holds.micros, 0)
    FROM holds WHERE holds.key = new.hold
    AND totals.day = holds.day AND totals.profile = holds.profile AND totals.scope = holds.scope;
    INSERT INTO unresolved_holds (hold) SELECT new.hold WHERE new.kind = 'unresolved';
END;

CREATE TRIGGER hold_resolved AFTER INSERT ON entries WHEN new.stage = 2 BEGIN
    SELECT raise(ABORT, 'only an unresolved hold can be resolved')
    WHERE new.hold NOT IN (SELECT hold FROM unresolved_holds);
    UPDATE totals SET unresolved = unresolved - holds.micros, spent = spent + new.charged_micros
    FROM holds WHERE holds.key = new.hold
    AND totals.day = holds.day AND totals.profile = holds.profile AND totals.scope = holds.scope;
    DELETE FROM unresolved_holds WHERE hold = new.hold;
END;

ALTER TABLE unresolved_holds ADD COLUMN is_stopped INTEGER NOT NULL DEFAULT 0;
UPDATE unresolved_holds SET is_stopped = 1
WHERE hold IN (SELECT hold FROM turns JOIN steps ON steps.key = (turns.key << 20) + 1 WHERE state = 5);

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
