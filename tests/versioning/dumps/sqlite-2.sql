BEGIN TRANSACTION;
CREATE TABLE __alkstore_awaited (
    parent_id INTEGER NOT NULL,
    child_id INTEGER NOT NULL,
    PRIMARY KEY (parent_id, child_id)
) WITHOUT ROWID;
INSERT INTO "__alkstore_awaited" VALUES(9,11);
CREATE TABLE __alkstore_children (
    parent_id INTEGER NOT NULL,
    child_id INTEGER NOT NULL,
    failure TEXT,
    result TEXT,
    PRIMARY KEY (parent_id, child_id)
) WITHOUT ROWID;
INSERT INTO "__alkstore_children" VALUES(9,10,NULL,'0');
CREATE TABLE __alkstore_consumers (
    stream TEXT NOT NULL,
    name TEXT NOT NULL,
    place INTEGER NOT NULL, failure TEXT,
    PRIMARY KEY (stream, name)
) WITHOUT ROWID;
INSERT INTO "__alkstore_consumers" VALUES('events','totals',2,NULL);
CREATE TABLE __alkstore_events (
    stream TEXT NOT NULL,
    place INTEGER NOT NULL,
    key TEXT,
    created_at INTEGER NOT NULL,
    payload TEXT NOT NULL,
    PRIMARY KEY (stream, place)
);
INSERT INTO "__alkstore_events" VALUES('events',2,'k',1893456000000000,'"kept"');
INSERT INTO "__alkstore_events" VALUES('events',3,NULL,1893456000000000,'"staged"');
CREATE TABLE __alkstore_fair_turns (
    queue TEXT PRIMARY KEY,
    priority INTEGER NOT NULL,
    fair_key TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "__alkstore_fair_turns" VALUES('fair',0,'a');
CREATE TABLE __alkstore_gates (
    queue TEXT PRIMARY KEY,
    paused INTEGER NOT NULL DEFAULT 0,
    rate_limit INTEGER,
    rate_per INTEGER,
    rate_burst INTEGER,
    paid_at INTEGER NOT NULL DEFAULT 0,
    remainder INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
INSERT INTO "__alkstore_gates" VALUES('gated',1,3,60000000,2,0,0);
CREATE TABLE __alkstore_history (
    queue TEXT NOT NULL,
    minute INTEGER NOT NULL,
    done INTEGER NOT NULL,
    retried INTEGER NOT NULL,
    dead INTEGER NOT NULL,
    PRIMARY KEY (queue, minute)
) WITHOUT ROWID;
INSERT INTO "__alkstore_history" VALUES('jobs',1893456000000000,1,1,1);
CREATE TABLE __alkstore_jobs (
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
, source TEXT, task TEXT, meta TEXT, reason TEXT, error_type TEXT, history TEXT, sequence_key TEXT, halts INTEGER, blocked INTEGER, fair_key TEXT, fair_weight INTEGER, retry_delays TEXT, parent_id INTEGER, is_workflow INTEGER, waiting_for TEXT, progress TEXT);
INSERT INTO "__alkstore_jobs" VALUES(1,'jobs','done',0,1,0,4,300000000,2000000,7200000000,3600000000,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,1893456000000000,NULL,1893456000000000,1893459600000000,NULL,NULL,NULL,'w',NULL,'{"big":1180591620717411303424}','"done"','queue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(2,'jobs','dead',0,1,0,4,300000000,2000000,7200000000,3600000000,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,1893456000000000,NULL,1893456000000000,1893463200000000,NULL,NULL,NULL,'w','it broke',NULL,'"dead"','queue',NULL,NULL,'failed',NULL,'[{"number":1,"worker_id":"w","started_at":1893456000000000,"ended_at":1893456000000000,"reason":"failed","error_type":null,"error":"it broke"}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(3,'jobs','scheduled',0,1,0,4,300000000,2000000,7200000000,3600000000,1893456000000000,1893456060000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'not yet',NULL,'"retried"','queue',NULL,NULL,'failed',NULL,'[{"number":1,"worker_id":"w","started_at":1893456000000000,"ended_at":1893456000000000,"reason":"failed","error_type":null,"error":"not yet"}]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(4,'jobs','processing',1018459196151332519,1,0,4,300000000,2000000,7200000000,3600000000,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,1893456000000000,1893456300000000,NULL,NULL,NULL,NULL,NULL,'w',NULL,NULL,'"processing"','queue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(5,'jobs','ready',0,0,7,4,300000000,2000000,7200000000,3600000000,1893456000000000,1893456000000000,1893456000000000,NULL,1893456900000000,NULL,NULL,NULL,NULL,'once',NULL,NULL,NULL,NULL,NULL,'{"text":"na\u00efve \u0000 \ud800 \ud83d\ude00"}','queue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(7,'keyed','parked',0,0,0,3,300000000,5000000,NULL,0,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'k',1,NULL,NULL,NULL,'"parked"','queue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(8,'__alkstore_outbox:hooks','ready',0,0,0,5,60000000,5000000,NULL,0,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'"message"','queue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(9,'flows','scheduled',0,0,0,3,30000000,5000000,NULL,86400000000,1893456000000000,5049216000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"task":"fulfil","kwargs":{}}','task','fulfil',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1,'["join", "shipped"]','{"paid":42}');
INSERT INTO "__alkstore_jobs" VALUES(10,'flows','done',0,1,0,3,30000000,5000000,NULL,86400000000,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,1893456000000000,NULL,1893456000000000,1893542400000000,NULL,NULL,NULL,'vm:20722',NULL,'0','{"task":"ship","kwargs":{"days":0}}','task','ship',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,9,1,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(11,'flows','scheduled',0,0,0,3,30000000,5000000,NULL,86400000000,1893456000000000,1893542400000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"task":"ship","kwargs":{"days":1}}','task','ship',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,9,1,'["sleep", "pack"]',NULL);
INSERT INTO "__alkstore_jobs" VALUES(12,'flows','scheduled',0,1,0,3,30000000,5000000,NULL,86400000000,1893456000000000,1893456060000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'KeyError: 4711',NULL,'{"task":"refund","kwargs":{"order":4711}}','task','refund','{"request":"r-1"}','failed','builtins.KeyError','[{"number":1,"worker_id":"w","started_at":1893456000000000,"ended_at":1893456000000000,"reason":"failed","error_type":"builtins.KeyError","error":"KeyError: 4711"}]',NULL,NULL,NULL,NULL,NULL,'[60000000,600000000]',NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(13,'ordered','dead',0,1,0,3,300000000,5000000,NULL,0,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,1893456000000000,NULL,1893456000000000,NULL,NULL,NULL,NULL,'w','it broke',NULL,'"halts"','queue',NULL,NULL,'failed',NULL,'[{"number":1,"worker_id":"w","started_at":1893456000000000,"ended_at":1893456000000000,"reason":"failed","error_type":null,"error":"it broke"}]','__alkstore_order:k',1,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(14,'ordered','parked',0,0,0,3,300000000,5000000,NULL,0,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'"halted"','queue',NULL,NULL,NULL,NULL,NULL,'__alkstore_order:k',1,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(15,'debounced','parked',0,0,0,3,300000000,5000000,NULL,0,1893456000000000,1893456030000000,1893456030000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'"first edit"','queue',NULL,NULL,NULL,NULL,NULL,'__alkstore_debounce:k',0,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(17,'fair','parked',0,0,0,3,300000000,5000000,NULL,0,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'"a2"','queue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'a',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(18,'fair','parked',0,0,0,3,300000000,5000000,NULL,0,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'"a3"','queue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'a',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(19,'fair','parked',0,0,0,3,300000000,5000000,NULL,0,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'"b1"','queue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'b',2000,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(20,'fair','parked',0,0,0,3,300000000,5000000,NULL,0,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'"b2"','queue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'b',2000,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "__alkstore_jobs" VALUES(21,'fair','parked',0,0,0,3,300000000,5000000,NULL,0,1893456000000000,1893456000000000,1893456000000000,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'"b3"','queue',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'b',2000,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE __alkstore_locks (
    fence INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    token INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
, holder TEXT);
INSERT INTO "__alkstore_locks" VALUES(1,'lock',2358650087018731479,1893456120000000,'{"token": 2358650087018731479, "process": "vm:20722"}');
CREATE TABLE __alkstore_meta (
    revision INTEGER NOT NULL,
    oldest_usable INTEGER NOT NULL,
    job_id_floor INTEGER NOT NULL DEFAULT 0
, examined_through INTEGER);
INSERT INTO "__alkstore_meta" VALUES(2,1,22,NULL);
CREATE TABLE __alkstore_notifications (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    channel TEXT NOT NULL,
    sent_at INTEGER NOT NULL, -- in seconds, by the host's clock
    payload TEXT NOT NULL
);
INSERT INTO "__alkstore_notifications" VALUES(1,'channel',1798719902,'"old"');
CREATE TABLE __alkstore_rates (
    name TEXT PRIMARY KEY,
    paid_at INTEGER NOT NULL DEFAULT 0,
    remainder INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;
INSERT INTO "__alkstore_rates" VALUES('partner',1893456060000000,0);
CREATE TABLE __alkstore_schedules (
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
, template TEXT);
INSERT INTO "__alkstore_schedules" VALUES('nightly','0 3 * * *','Europe/Berlin',2,1893463200000000,0,'jobs',1,600000000,4,300000000,5000000,NULL,0,'"fired"','{"source":"queue","meta":"{\"by\":\"cron\"}"}');
INSERT INTO "__alkstore_schedules" VALUES('paused','@every 5m','UTC',64,1893456300000000,1,'jobs',0,NULL,3,300000000,5000000,NULL,0,'null','{"source":"queue"}');
CREATE TABLE __alkstore_signals (
    id INTEGER PRIMARY KEY,
    job_id INTEGER NOT NULL,
    sent_at INTEGER NOT NULL,
    read_by INTEGER,
    name TEXT NOT NULL,
    key TEXT,
    payload TEXT NOT NULL
);
INSERT INTO "__alkstore_signals" VALUES(1,9,1893456000000000,2,'note',NULL,'"fragile"');
INSERT INTO "__alkstore_signals" VALUES(2,9,1893456000000000,NULL,'unread','once','"first"');
CREATE TABLE __alkstore_steps (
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
INSERT INTO "__alkstore_steps" VALUES(9,1,0,1893456000000000,1893456000000000,NULL,NULL,'charge','step',NULL,NULL,'42');
INSERT INTO "__alkstore_steps" VALUES(9,2,0,1893456000000000,1893456000000000,NULL,NULL,'note','receive',NULL,NULL,'"fragile"');
INSERT INTO "__alkstore_steps" VALUES(9,3,0,1893456000000000,1893456000000000,NULL,NULL,'ship','spawn',NULL,NULL,'{"queue": "flows", "ids": [10, 11]}');
INSERT INTO "__alkstore_steps" VALUES(9,4,0,1893456000000000,NULL,NULL,NULL,'shipped','join',NULL,NULL,NULL);
INSERT INTO "__alkstore_steps" VALUES(10,1,0,1893456000000000,1893456000000000,1893456000000000,NULL,'pack','sleep',NULL,NULL,NULL);
INSERT INTO "__alkstore_steps" VALUES(11,1,0,1893456000000000,NULL,1893542400000000,NULL,'pack','sleep',NULL,NULL,NULL);
CREATE TABLE __alkstore_streams (
    name TEXT PRIMARY KEY,
    head INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO "__alkstore_streams" VALUES('events',3);
CREATE TABLE __alkstore_task_counts (
    minute INTEGER NOT NULL,
    task TEXT NOT NULL,
    counts TEXT NOT NULL,
    PRIMARY KEY (minute, task)
);
INSERT INTO "__alkstore_task_counts" VALUES(1893456000000000,'refund','{"outcomes":{"done":2,"dead":1},"wait":{"80":3},"run":{"84":3}}');
CREATE TABLE __alkstore_vacancies (
    id INTEGER PRIMARY KEY,
    queue TEXT NOT NULL,
    concurrency_key TEXT NOT NULL,
    job_id INTEGER NOT NULL,
    token INTEGER NOT NULL,
    due_at INTEGER NOT NULL
);
INSERT INTO "__alkstore_vacancies" VALUES(1,'keyed','k',6,7477694216193350845,1893456300000000);
INSERT INTO "__alkstore_vacancies" VALUES(2,'ordered','__alkstore_order:k',13,0,-4611686018427387904);
INSERT INTO "__alkstore_vacancies" VALUES(3,'debounced','__alkstore_debounce:k',15,0,-4611686018427387904);
CREATE TABLE __alkstore_workers (
    id TEXT PRIMARY KEY,
    started_at INTEGER NOT NULL,
    seen_at INTEGER NOT NULL,
    description TEXT NOT NULL
);
INSERT INTO "__alkstore_workers" VALUES('w',1893456000000000,1893456000000000,'{"host":"host","pid":1,"concurrency":10,"queues":["jobs"],"tasks":["task"],"running":[4],"problem":null,"version":null,"consumers":[]}');
CREATE TRIGGER __alkstore_jobs_keep_floor AFTER DELETE ON __alkstore_jobs WHEN old.id > COALESCE((SELECT max(id) FROM __alkstore_jobs), 0)
BEGIN
    UPDATE __alkstore_meta SET job_id_floor = old.id WHERE job_id_floor < old.id;
END;
CREATE INDEX __alkstore_jobs_ready ON __alkstore_jobs (queue, priority DESC, run_at) WHERE phase = 'ready';
CREATE INDEX __alkstore_jobs_scheduled ON __alkstore_jobs (queue, run_at) WHERE phase = 'scheduled';
CREATE INDEX __alkstore_jobs_processing ON __alkstore_jobs (queue, claim_expires_at) WHERE phase = 'processing';
CREATE INDEX __alkstore_jobs_done ON __alkstore_jobs (queue) WHERE phase = 'done';
CREATE INDEX __alkstore_jobs_dead ON __alkstore_jobs (queue) WHERE phase = 'dead';
CREATE INDEX __alkstore_jobs_retained ON __alkstore_jobs (delete_at) WHERE delete_at IS NOT NULL;
CREATE INDEX __alkstore_jobs_expiring ON __alkstore_jobs (queue, expires_at)
    WHERE expires_at IS NOT NULL AND token = 0 AND ended_at IS NULL;
CREATE UNIQUE INDEX __alkstore_jobs_unique ON __alkstore_jobs (queue, unique_key)
    WHERE unique_key IS NOT NULL AND ended_at IS NULL;
CREATE INDEX __alkstore_jobs_keyed ON __alkstore_jobs (queue, phase, concurrency_key, concurrency_limit, priority DESC, run_at)
    WHERE concurrency_key IS NOT NULL AND ended_at IS NULL;
CREATE INDEX __alkstore_vacancies_due ON __alkstore_vacancies (queue, due_at);
CREATE INDEX __alkstore_vacancies_held ON __alkstore_vacancies (queue, concurrency_key) WHERE token <> 0;
CREATE INDEX __alkstore_schedules_due ON __alkstore_schedules (next_fire_at) WHERE NOT paused;
CREATE INDEX __alkstore_history_by_minute ON __alkstore_history (minute);
CREATE INDEX __alkstore_signals_by_job ON __alkstore_signals (job_id, key);
CREATE INDEX __alkstore_signals_unread ON __alkstore_signals (job_id, name) WHERE read_by IS NULL;
CREATE INDEX __alkstore_jobs_sequence ON __alkstore_jobs (queue, sequence_key, blocked)
    WHERE sequence_key IS NOT NULL AND (ended_at IS NULL OR (halts AND phase = 'dead'));
CREATE INDEX __alkstore_jobs_fair ON __alkstore_jobs (queue, priority, fair_key, run_at)
    WHERE fair_key IS NOT NULL AND phase = 'parked' AND blocked IS NOT TRUE;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('__alkstore_notifications',1);
INSERT INTO "sqlite_sequence" VALUES('__alkstore_locks',1);
COMMIT;
