-- Every new column is nullable and has no default, so no table is rewritten, and 1.0 can go on inserting.

ALTER TABLE {@jobs} ADD COLUMN source TEXT;
ALTER TABLE {@jobs} ADD COLUMN task TEXT;
ALTER TABLE {@jobs} ADD COLUMN meta TEXT;
ALTER TABLE {@jobs} ADD COLUMN reason TEXT;
ALTER TABLE {@jobs} ADD COLUMN error_type TEXT;
ALTER TABLE {@jobs} ADD COLUMN history TEXT;
ALTER TABLE {@jobs} ADD COLUMN sequence_key TEXT;
ALTER TABLE {@jobs} ADD COLUMN halts INTEGER;
ALTER TABLE {@jobs} ADD COLUMN blocked INTEGER;
ALTER TABLE {@jobs} ADD COLUMN fair_key TEXT;
ALTER TABLE {@jobs} ADD COLUMN fair_weight INTEGER;
ALTER TABLE {@jobs} ADD COLUMN retry_delays TEXT;
ALTER TABLE {@jobs} ADD COLUMN parent_id INTEGER;
ALTER TABLE {@jobs} ADD COLUMN is_workflow INTEGER;
ALTER TABLE {@jobs} ADD COLUMN waiting_for TEXT;
ALTER TABLE {@jobs} ADD COLUMN progress TEXT;

ALTER TABLE {@meta} ADD COLUMN examined_through INTEGER;

ALTER TABLE {@schedules} ADD COLUMN template TEXT;

ALTER TABLE {@locks} ADD COLUMN holder TEXT;

ALTER TABLE {@consumers} ADD COLUMN failure TEXT;

CREATE TABLE {@task_counts} (
    minute INTEGER NOT NULL,
    task TEXT NOT NULL,
    counts TEXT NOT NULL,
    PRIMARY KEY (minute, task)
);

CREATE TABLE {@fair_turns} (
    queue TEXT PRIMARY KEY,
    priority INTEGER NOT NULL,
    fair_key TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE {@steps} (
    job_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    occurrence INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    deadline INTEGER,
    is_fatal INTEGER,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    error_type TEXT,
    error TEXT,
    result TEXT,
    PRIMARY KEY (job_id, number)
) WITHOUT ROWID;

CREATE TABLE {@signals} (
    id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL,
    sent_at INTEGER NOT NULL,
    read_by INTEGER,
    name TEXT NOT NULL,
    key TEXT,
    payload TEXT NOT NULL
);

CREATE INDEX {@signals_by_job} ON {@signals} (job_id, key);

CREATE INDEX {@signals_unread} ON {@signals} (job_id, name) WHERE read_by IS NULL;

CREATE TABLE {@children} (
    parent_id INTEGER NOT NULL,
    child_id INTEGER NOT NULL,
    failure TEXT,
    result TEXT,
    PRIMARY KEY (parent_id, child_id)
) WITHOUT ROWID;

CREATE TABLE {@awaited} (
    parent_id INTEGER NOT NULL,
    child_id INTEGER NOT NULL,
    PRIMARY KEY (parent_id, child_id)
) WITHOUT ROWID;

CREATE INDEX {@jobs_sequence} ON {@jobs} (queue, sequence_key, blocked)
    WHERE sequence_key IS NOT NULL AND (ended_at IS NULL OR (halts AND phase = 'dead'));

CREATE INDEX {@jobs_fair} ON {@jobs} (queue, priority, fair_key, run_at)
    WHERE fair_key IS NOT NULL AND phase = 'parked' AND blocked IS NOT TRUE;

UPDATE {@meta} SET revision = 2;
