"""The pages stop counting done jobs at a limit. The metrics do so only when asked."""

from tests.support.done_jobs import add_done


def test_the_pages_say_that_there_are_more(visitor, store, database):
    add_done(database, store, 10_000, "at")
    add_done(database, store, 10_500, "past")
    assert [row[5] for row in visitor.get("/").rows] == ["10,000", "10,000+"]
    assert "Done 10,000+" in visitor.get("/queue", name="past").text


def test_a_metric_is_exact_or_absent(visitor, store, database):
    add_done(database, store, 2, "few")
    add_done(database, store, 10_500, "many")

    def done(**query):
        lines = visitor.get("/metrics", **query).source.splitlines()
        return [line for line in lines if line.startswith("alkstore_jobs") and 'state="done"' in line]

    few = 'alkstore_jobs{queue="few",state="done"} 2.0'
    assert done() == [few, 'alkstore_jobs{queue="many",state="done"} 10500.0']
    assert done(exact="false") == [few]
    refused = visitor.get("/metrics", exact="no")
    assert refused.status == 400
    assert "true or false" in refused.text
