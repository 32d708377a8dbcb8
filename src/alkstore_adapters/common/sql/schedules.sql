-- name: all_schedules (reads)
SELECT {schedule_columns} FROM {@schedules} ORDER BY name;

-- name: page_of_schedules (reads)
SELECT {schedule_columns} FROM {@schedules} WHERE name > :after ORDER BY name LIMIT CAST(:n AS bigint);

-- name: next_schedule_due_in (reads)
SELECT min(next_fire_at) - {now} FROM {@schedules} WHERE NOT paused;

-- name: lock_schedule (locks)
SELECT {schedule_columns} FROM {@schedules} WHERE name = :name {for_update};

-- name: lock_due_schedules (locks)
SELECT {schedule_columns} FROM {@schedules} WHERE name > :after AND NOT paused AND next_fire_at <= {now}
ORDER BY name LIMIT CAST(:n AS bigint) {skip_locked};

-- name: insert_schedule (writes)
INSERT INTO {@schedules} ({schedule_columns}) VALUES ({schedule_values}) ON CONFLICT DO NOTHING;

-- name: update_schedule (writes)
UPDATE {@schedules} SET ({schedule_columns}) = ({schedule_values}) WHERE name = :name;

-- name: delete_schedule (writes)
DELETE FROM {@schedules} WHERE name = :name;
