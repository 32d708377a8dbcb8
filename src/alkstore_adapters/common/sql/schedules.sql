-- The schedules' SQL that both engines run.

-- name: schedule_columns
spec, tz, catch_up, payload, next_fire_at, paused, queue, priority, expires_in,
max_attempts, visibility_timeout, backoff_base, dead_retention, done_retention

-- name: schedule_values
:spec, :tz, :catch_up, :payload, :next_fire_at, :paused, :queue, :priority, :expires_in,
:max_attempts, :visibility_timeout, :backoff_base, :dead_retention, :done_retention

-- name: select_schedules
SELECT name, {schedule_columns} FROM {@schedules}

-- name: all_schedules
{select_schedules} ORDER BY name;

-- name: page_of_schedules
{select_schedules} WHERE name > :after ORDER BY name {limit};

-- name: next_schedule_due_in
SELECT min(next_fire_at) - {now} FROM {@schedules} WHERE NOT paused;

-- name: lock_schedule
{select_schedules} WHERE name = :name {for_update};

-- name: lock_due_schedules
{select_schedules} WHERE name > :after AND NOT paused AND next_fire_at <= {now} ORDER BY name {limit} {skip_locked};

-- name: insert_schedule
INSERT INTO {@schedules} (name, {schedule_columns}) VALUES (:name, {schedule_values}) ON CONFLICT DO NOTHING;

-- name: update_schedule
UPDATE {@schedules} SET ({schedule_columns}) = ({schedule_values}) WHERE name = :name;

-- name: delete_schedule
DELETE FROM {@schedules} WHERE name = :name;
