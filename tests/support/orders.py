class Orders:
    """A table of the user's own, to write beside the jobs."""

    def __init__(self, database):
        self._database = database
        self._insert = f"INSERT INTO orders (id) VALUES ({database.placeholder})"
        database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY)")

    def add(self, tx, order_id):
        return tx.execute(self._insert, (order_id,))

    def committed(self):
        return [order_id for (order_id,) in self._database.execute("SELECT id FROM orders ORDER BY id")]
