from alkstore_adapters.postgres.wakeups.notifier import channel
from alkstore_domain.ports.wakeups import Topic


def test_a_channel_is_the_pinned_hash_of_schema_kind_and_name():
    assert channel("alkstore", Topic("jobs", "emails")) == "alkstore_a038ac97af6e82605dd83233d5d2ea02"
