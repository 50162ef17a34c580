-- Conversations and their turns.

CREATE TABLE conversations (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    name TEXT,
    title TEXT NOT NULL,
    profile TEXT NOT NULL DEFAULT '',
    created_ms INTEGER NOT NULL,
    updated_ms INTEGER NOT NULL,
    turn_count INTEGER NOT NULL DEFAULT 0,
    last_state INTEGER NOT NULL DEFAULT 0,
    -- Running totals over the turns that count as context, so that assembly never reads them all.
    context_turns INTEGER NOT NULL DEFAULT 0,
    context_chars INTEGER NOT NULL DEFAULT 0,
    passage_count INTEGER NOT NULL DEFAULT 0,
    -- Names the source of an import, so that importing it again adds nothing.
    origin TEXT,
    -- The ids of the conversations it was forked from, space-separated, oldest first.
    ancestors TEXT NOT NULL DEFAULT '',
    -- NULL means the profile's.
    system TEXT
) STRICT;
CREATE UNIQUE INDEX conversations_by_name ON conversations (name) WHERE name IS NOT NULL;
CREATE UNIQUE INDEX conversations_by_origin ON conversations (origin) WHERE origin IS NOT NULL;
CREATE INDEX conversations_by_use ON conversations (updated_ms);

-- A turn with a request id is an execution. Forked turns, and those from other programs, have none.
CREATE TABLE turns (
    key INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations,
    number INTEGER NOT NULL CHECK (number > 0),
    request_id TEXT UNIQUE,
    state INTEGER NOT NULL CHECK (state BETWEEN 1 AND 6), -- penny.v1.State; 1 is RUNNING
    replaced INTEGER NOT NULL DEFAULT 0,
    created_ms INTEGER NOT NULL,
    profile TEXT NOT NULL,
    model TEXT NOT NULL,
    hold INTEGER REFERENCES holds,
    -- For a retry, the number of the first attempt.
    first_attempt INTEGER,
    json_schema TEXT NOT NULL DEFAULT '',
    fingerprint BLOB,
    -- The first and last events, serialized, so that they replay unchanged.
    accepted BLOB,
    outcome BLOB,
    -- With the frame, what it takes to rebuild the prompt.
    frame INTEGER,
    recipe BLOB,
    cuts BLOB NOT NULL DEFAULT x'90',
    text TEXT NOT NULL,
    answer TEXT NOT NULL DEFAULT '',
    reasoning TEXT NOT NULL DEFAULT '',
    UNIQUE (conversation, number),
    CHECK ((state = 1) = (outcome IS NULL))
) STRICT;
CREATE UNIQUE INDEX one_running_turn ON turns (conversation) WHERE state = 1;
CREATE TRIGGER outcomes_are_final BEFORE UPDATE OF state, outcome, answer ON turns WHEN old.state != 1
BEGIN SELECT raise(ABORT, 'a finished turn never changes'); END;

-- The deltas of running turns. They are packed into the turn when it ends.
CREATE TABLE deltas (
    turn INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    is_reasoning INTEGER NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (turn, seq)
) STRICT, WITHOUT ROWID;

-- The start of a prompt, shared by the turns that sent it.
CREATE TABLE frames (
    key INTEGER PRIMARY KEY,
    conversation INTEGER NOT NULL REFERENCES conversations,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX frames_by_conversation ON frames (conversation);

CREATE TABLE deleted_requests (request_id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE last_used (caller TEXT PRIMARY KEY, request_id TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- A removed pin stays, so that past prompts can be rebuilt, until its conversation is deleted.
CREATE TABLE pins (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    -- Where it applies or, for a global pin, where it came from.
    conversation INTEGER REFERENCES conversations,
    is_global INTEGER NOT NULL,
    removed INTEGER NOT NULL DEFAULT 0,
    turn INTEGER NOT NULL DEFAULT 0,
    text TEXT NOT NULL,
    CHECK (is_global OR conversation IS NOT NULL)
) STRICT;
CREATE INDEX pins_by_conversation ON pins (conversation);
CREATE INDEX global_pins ON pins (is_global) WHERE is_global = 1;

-- Things that have happened once, or must yet be done.
CREATE TABLE flags (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Recall and search. A passage's key is its conversation's << 32, plus its number, so one conversation is
-- one range of the index.

CREATE TABLE passages (
    key INTEGER PRIMARY KEY,
    turn INTEGER NOT NULL,
    from_assistant INTEGER NOT NULL,
    start INTEGER NOT NULL,
    length INTEGER NOT NULL,
    -- NULL if the turn is left out of context.
    salience INTEGER
) STRICT;
CREATE INDEX passages_by_salience ON passages (key >> 32, salience) WHERE salience IS NOT NULL;
CREATE VIRTUAL TABLE words USING fts5(text, content = '', tokenize = 'porter unicode61 remove_diacritics 2');

-- The ledger: `holds` and `entries` are append-only, and triggers derive the other two tables from them.

CREATE TABLE holds (
    key INTEGER PRIMARY KEY,
    request_id TEXT NOT NULL,
    conversation TEXT NOT NULL,
    profile TEXT NOT NULL,
    model TEXT NOT NULL,
    day TEXT NOT NULL,
    admitted_ms INTEGER NOT NULL,
    micros INTEGER NOT NULL CHECK (micros >= 0),
    prompt_bytes INTEGER NOT NULL,
    prices BLOB NOT NULL
) STRICT;
CREATE INDEX holds_by_day ON holds (day);

-- Step 1 is how a hold ended. Step 2 is how the owner closed an unresolved one.
CREATE TABLE entries (
    hold INTEGER NOT NULL REFERENCES holds,
    step INTEGER NOT NULL,
    kind TEXT NOT NULL,
    charged_micros INTEGER NOT NULL CHECK (charged_micros >= 0),
    at_ms INTEGER NOT NULL,
    estimate_micros INTEGER,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cached_input_tokens INTEGER,
    PRIMARY KEY (hold, step),
    CHECK (
        step = 1 AND kind = 'settled'
        OR step = 1 AND kind IN ('released', 'unresolved') AND charged_micros = 0
        OR step = 2 AND kind IN ('stated', 'full', 'estimated')
    )
) STRICT, WITHOUT ROWID;

CREATE TABLE unresolved_holds (hold INTEGER PRIMARY KEY) STRICT;

CREATE TABLE totals (
    day TEXT NOT NULL,
    profile TEXT NOT NULL,
    spent INTEGER NOT NULL DEFAULT 0 CHECK (spent >= 0),
    held INTEGER NOT NULL DEFAULT 0 CHECK (held >= 0),
    unresolved INTEGER NOT NULL DEFAULT 0 CHECK (unresolved >= 0),
    PRIMARY KEY (day, profile)
) STRICT, WITHOUT ROWID;

CREATE TABLE budget_day (
    only INTEGER PRIMARY KEY CHECK (only = 1),
    day TEXT NOT NULL,
    ends_ms INTEGER NOT NULL,
    set_back_on TEXT NOT NULL
) STRICT;

CREATE TRIGGER hold_taken AFTER INSERT ON holds BEGIN
    INSERT INTO totals (day, profile, held) VALUES (new.day, new.profile, new.micros)
    ON CONFLICT DO UPDATE SET held = held + new.micros;
END;

CREATE TRIGGER hold_ended AFTER INSERT ON entries WHEN new.step = 1 BEGIN
    UPDATE totals SET
        held = held - holds.micros,
        spent = spent + new.charged_micros,
        unresolved = unresolved + iif(new.kind = 'unresolved', holds.micros, 0)
    FROM holds WHERE holds.key = new.hold AND totals.day = holds.day AND totals.profile = holds.profile;
    INSERT INTO unresolved_holds SELECT new.hold WHERE new.kind = 'unresolved';
END;

CREATE TRIGGER hold_resolved AFTER INSERT ON entries WHEN new.step = 2 BEGIN
    SELECT raise(ABORT, 'only an unresolved hold can be resolved')
    WHERE new.hold NOT IN (SELECT hold FROM unresolved_holds);
    UPDATE totals SET unresolved = unresolved - holds.micros, spent = spent + new.charged_micros
    FROM holds WHERE holds.key = new.hold AND totals.day = holds.day AND totals.profile = holds.profile;
    DELETE FROM unresolved_holds WHERE hold = new.hold;
END;

CREATE TRIGGER holds_never_change BEFORE UPDATE ON holds BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER holds_never_go BEFORE DELETE ON holds BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER entries_never_change BEFORE UPDATE ON entries BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER entries_never_go BEFORE DELETE ON entries BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
