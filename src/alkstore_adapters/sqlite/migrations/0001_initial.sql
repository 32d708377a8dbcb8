-- Instants are microseconds since 1970 UTC, and durations are microseconds.

CREATE TABLE {@meta} (
    revision INTEGER NOT NULL,
    oldest_usable INTEGER NOT NULL,
    job_id_floor INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE {@jobs} (
    id INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,
    phase TEXT NOT NULL,
    token INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    priority INTEGER NOT NULL,
    max_attempts INTEGER NOT NULL,
    visibility_timeout INTEGER NOT NULL,
    backoff_base INTEGER NOT NULL,
    dead_retention INTEGER,
    done_retention INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    run_at INTEGER NOT NULL,
    first_run_at INTEGER NOT NULL,
    scheduled_for INTEGER,
    expires_at INTEGER,
    claimed_at INTEGER,
    claim_expires_at INTEGER,
    ended_at INTEGER,
    delete_at INTEGER,
    unique_key TEXT,
    concurrency_key TEXT,
    concurrency_limit INTEGER,
    worker_id TEXT,
    last_error TEXT,
    result TEXT,
    payload TEXT NOT NULL
);

-- Ids never return. AUTOINCREMENT would write one more page at every enqueue; this writes only when the newest job goes.
CREATE TRIGGER {@jobs_keep_floor} AFTER DELETE ON {@jobs} WHEN old.id > COALESCE((SELECT max(id) FROM {@jobs}), 0)
BEGIN
    UPDATE {@meta} SET job_id_floor = old.id WHERE job_id_floor < old.id;
END;

-- Every index is partial, so a job pays only for those that its phase and options need.
CREATE INDEX {@jobs_ready} ON {@jobs} (queue, priority DESC, run_at) WHERE phase = 'ready';
CREATE INDEX {@jobs_scheduled} ON {@jobs} (queue, run_at) WHERE phase = 'scheduled';
CREATE INDEX {@jobs_processing} ON {@jobs} (queue, claim_expires_at) WHERE phase = 'processing';
CREATE INDEX {@jobs_done} ON {@jobs} (queue) WHERE phase = 'done';
CREATE INDEX {@jobs_dead} ON {@jobs} (queue) WHERE phase = 'dead';
CREATE INDEX {@jobs_retained} ON {@jobs} (delete_at) WHERE delete_at IS NOT NULL;
CREATE INDEX {@jobs_expiring} ON {@jobs} (queue, expires_at)
    WHERE expires_at IS NOT NULL AND token = 0 AND ended_at IS NULL;
CREATE UNIQUE INDEX {@jobs_unique} ON {@jobs} (queue, unique_key)
    WHERE unique_key IS NOT NULL AND ended_at IS NULL;
CREATE INDEX {@jobs_keyed} ON {@jobs} (queue, phase, concurrency_key, concurrency_limit, priority DESC, run_at)
    WHERE concurrency_key IS NOT NULL AND ended_at IS NULL;

CREATE TABLE {@vacancies} (
    id INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,
    concurrency_key TEXT NOT NULL,
    job_id INTEGER NOT NULL,
    token INTEGER NOT NULL,
    due_at INTEGER NOT NULL
);

CREATE INDEX {@vacancies_due} ON {@vacancies} (queue, due_at);
CREATE INDEX {@vacancies_held} ON {@vacancies} (queue, concurrency_key) WHERE token <> 0;

CREATE TABLE {@gates} (
    queue TEXT PRIMARY KEY,
    paused INTEGER NOT NULL DEFAULT 0,
    rate_limit INTEGER,
    rate_per INTEGER,
    rate_burst INTEGER,
    paid_at INTEGER NOT NULL DEFAULT 0,
    remainder INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE {@rates} (
    name TEXT PRIMARY KEY,
    paid_at INTEGER NOT NULL DEFAULT 0,
    remainder INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

CREATE TABLE {@streams} (
    name TEXT PRIMARY KEY,
    head INTEGER NOT NULL
) WITHOUT ROWID;

CREATE TABLE {@events} (
    stream TEXT NOT NULL,
    place INTEGER NOT NULL,
    key TEXT,
    created_at INTEGER NOT NULL,
    payload TEXT NOT NULL,
    PRIMARY KEY (stream, place)
);

CREATE TABLE {@consumers} (
    stream TEXT NOT NULL,
    name TEXT NOT NULL,
    place INTEGER NOT NULL,
    PRIMARY KEY (stream, name)
) WITHOUT ROWID;

CREATE TABLE {@notifications} (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,
    sent_at INTEGER NOT NULL, -- in seconds, by the host's clock
    payload TEXT NOT NULL
);

CREATE TABLE {@locks} (
    fence INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    token INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
);

CREATE TABLE {@schedules} (
    name TEXT PRIMARY KEY,
    spec TEXT NOT NULL,
    tz TEXT NOT NULL,
    catch_up INTEGER NOT NULL,
    next_fire_at INTEGER NOT NULL,
    paused INTEGER NOT NULL,
    queue TEXT NOT NULL,
    priority INTEGER NOT NULL,
    expires_in INTEGER,
    max_attempts INTEGER NOT NULL,
    visibility_timeout INTEGER NOT NULL,
    backoff_base INTEGER NOT NULL,
    dead_retention INTEGER,
    done_retention INTEGER NOT NULL,
    payload TEXT NOT NULL
);

CREATE INDEX {@schedules_due} ON {@schedules} (next_fire_at) WHERE NOT paused;

CREATE TABLE {@workers} (
    id TEXT PRIMARY KEY,
    started_at INTEGER NOT NULL,
    seen_at INTEGER NOT NULL,
    description TEXT NOT NULL
);

CREATE TABLE {@history} (
    queue TEXT NOT NULL,
    minute INTEGER NOT NULL,
    done INTEGER NOT NULL,
    retried INTEGER NOT NULL,
    dead INTEGER NOT NULL,
    PRIMARY KEY (queue, minute)
) WITHOUT ROWID;

CREATE INDEX {@history_by_minute} ON {@history} (minute);

INSERT INTO {@meta} (revision, oldest_usable) VALUES (1, 1);
